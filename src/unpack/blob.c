#include "unpack/blob.h"

#include <stdio.h>
#include <string.h>

ssize_t blob_take(struct blob_range *blob, void *bytes, size_t size)
{
	ssize_t taken = pread(blob->fd, bytes, MIN(size, blob->size), (off_t)blob->offset);

	if (taken < 0)
		return -errno;
	if (taken == 0 && blob->size > 0)
		return -ENODATA;
	blob->offset += taken;
	blob->size -= taken;
	return taken;
}

int blob_verify(struct blob_range blob, const char *digest, struct error *error)
{
	static char chunk[BLOB_CHUNK];
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = sha256_begin();
	char found[DIGEST_SIZE];
	ssize_t size = -ENOMEM;

	while (hash && (size = blob_take(&blob, chunk, sizeof(chunk))) > 0)
		EVP_DigestUpdate(hash, chunk, size);
	if (size < 0)
		return error_wrap(error, (int)size, "cannot read it");
	sha256_finish(hash, found);
	return sha256_compare(found, digest, error);
}

EVP_MD_CTX *sha256_begin(void)
{
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = EVP_MD_CTX_new();

	return hash && EVP_DigestInit(hash, EVP_sha256()) ? TAKE(hash) : NULL;
}

void sha256_finish(EVP_MD_CTX *hash, char digest[DIGEST_SIZE])
{
	unsigned char bytes[DIGEST_DIGITS / 2];

	*digest = '\0';
	if (!hash || !EVP_DigestFinal(hash, bytes, NULL))
		return;
	digest = stpcpy(digest, DIGEST_PREFIX);
	for (size_t i = 0; i < sizeof(bytes); i++)
		digest += sprintf(digest, "%02x", bytes[i]);
}

void sha256_of(const void *bytes, size_t size, char digest[DIGEST_SIZE])
{
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = sha256_begin();

	sha256_finish(hash && EVP_DigestUpdate(hash, bytes, size) ? hash : NULL, digest);
}

int sha256_compare(const char *found, const char *wanted, struct error *error)
{
	if (!*found)
		return error_set(error, -ENOMEM, "cannot work out a digest");
	if (strcmp(found, wanted) == 0)
		return 0;
	return error_set(error, -EBADMSG, "wrong digest: it should be %s, and is %s", wanted,
			 found);
}
