#include "audit/key.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <sys/stat.h>

#include "base/io.h"

enum {
	KEY_FILE_MAX = 16 * 1024
};

DEFINE_AUTO(BIO *, BIO_free)

static int save_pem(const char *path, mode_t mode, BIO *pem, struct error *error)
{
	char *text;
	long size = BIO_get_mem_data(pem, &text);

	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return error_errno(error, "%s", path);

	int result = io_write_all(fd, text, size);
	if (result < 0) {
		unlink(path);
		return error_wrap(error, result, "%s", path);
	}
	return 0;
}

int key_generate(const char *path, struct error *error)
{
	AUTO(EVP_PKEY_free) EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	AUTO(BIO_free) BIO *private = BIO_new(BIO_s_secmem());
	AUTO(BIO_free) BIO *public = BIO_new(BIO_s_mem());
	AUTO(buffer_fini) struct buffer public_path = { 0 };

	buffer_printf(&public_path, "%s.pub", path);
	if (!key || !private || !public || public_path.failed ||
	    !PEM_write_bio_PrivateKey(private, key, NULL, NULL, 0, NULL, NULL) ||
	    !PEM_write_bio_PUBKEY(public, key))
		return error_set(error, -EIO, "OpenSSL could not make an Ed25519 key");

	int result = save_pem(path, S_IRUSR | S_IWUSR, private, error);
	if (result < 0)
		return result;
	result = save_pem(public_path.data, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH, public, error);
	if (result < 0)
		unlink(path);
	return result;
}

/* Nobody is there to type a passphrase. */
static int refuse_passphrase(UNUSED char *passphrase, UNUSED int size, UNUSED int writing,
			     UNUSED void *context)
{
	return -1;
}

static int key_load(const char *path, typeof(PEM_read_bio_PUBKEY) *parse, const char *expected,
		    EVP_PKEY **key, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { .limit = KEY_FILE_MAX };

	int result = io_read_file(AT_FDCWD, path, &text);
	if (result < 0)
		return error_wrap(error, result, "%s", path);

	AUTO(BIO_free) BIO *pem = text.size ? BIO_new_mem_buf(text.data, (int)text.size) : NULL;
	AUTO(EVP_PKEY_free)
	EVP_PKEY *parsed = pem ? parse(pem, NULL, refuse_passphrase, NULL) : NULL;
	if (!parsed || !EVP_PKEY_is_a(parsed, "ED25519"))
		return error_set(error, -EINVAL,
				 "%s: not an Ed25519 %s that `picket audit keygen FILE` writes",
				 path, expected);
	*key = TAKE(parsed);
	return 0;
}

int key_load_private(const char *path, EVP_PKEY **key, struct error *error)
{
	return key_load(path, PEM_read_bio_PrivateKey, "private key like the FILE", key, error);
}

int key_load_public(const char *path, EVP_PKEY **key, struct error *error)
{
	return key_load(path, PEM_read_bio_PUBKEY, "public key like the FILE.pub", key, error);
}

bool key_export(const EVP_PKEY *key, uint8_t bytes[static KEY_PUBLIC_SIZE])
{
	size_t size = KEY_PUBLIC_SIZE;

	return EVP_PKEY_get_raw_public_key(key, bytes, &size) == 1;
}

EVP_PKEY *key_import(const uint8_t bytes[static KEY_PUBLIC_SIZE])
{
	return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, bytes, KEY_PUBLIC_SIZE);
}

bool key_sign(EVP_PKEY *key, const void *message, size_t size,
	      uint8_t signature[static KEY_SIGNATURE_SIZE])
{
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t length = KEY_SIGNATURE_SIZE;

	return context && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
	       EVP_DigestSign(context, signature, &length, message, size) == 1;
}

bool key_check(EVP_PKEY *key, const void *message, size_t size,
	       const uint8_t signature[static KEY_SIGNATURE_SIZE])
{
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = EVP_MD_CTX_new();

	return context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
	       EVP_DigestVerify(context, signature, KEY_SIGNATURE_SIZE, message, size) == 1;
}
