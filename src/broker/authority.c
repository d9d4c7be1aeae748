#include "broker/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/auto.h"

enum {
	DAYS_BEFORE = 1,
	DAYS_AFTER = 3650,
};

DEFINE_AUTO(X509 *, X509_free)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)
DEFINE_AUTO(BIO *, BIO_free)

struct extension {
	int kind;
	const char *value;
};

struct identity {
	const char *common_name;
	EVP_PKEY *key;
	const struct extension *extensions; /* until a kind of 0 */
};

static bool extensions_add(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
	X509V3_CTX context;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (; extensions->kind; extensions++) {
		X509_EXTENSION *made =
			X509V3_EXT_nconf_nid(NULL, &context, extensions->kind, extensions->value);
		bool added = made && X509_add_ext(certificate, made, -1);

		X509_EXTENSION_free(made);
		if (!added)
			return false;
	}
	return true;
}

static bool subject_describe(X509 *certificate, const struct identity *subject)
{
	uint64_t serial;

	return X509_set_version(certificate, X509_VERSION_3) &&
	       RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
	       ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
	       X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BEFORE, 0, NULL) &&
	       X509_time_adj_ex(X509_getm_notAfter(certificate), DAYS_AFTER, 0, NULL) &&
	       X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
					  (const unsigned char *)subject->common_name, -1, -1, 0) &&
	       X509_set_pubkey(certificate, subject->key);
}

/* With `issuer` NULL, the subject signs for itself. */
static X509 *certificate_new(const struct identity *subject, X509 *issuer, EVP_PKEY *issuer_key)
{
	AUTO(X509_free) X509 *certificate = X509_new();

	if (!issuer)
		issuer = certificate;
	if (!certificate || !subject_describe(certificate, subject) ||
	    !X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) ||
	    !extensions_add(certificate, issuer, subject->extensions) ||
	    !X509_sign(certificate, issuer_key, EVP_sha256()))
		return NULL;
	return TAKE(certificate);
}

/* Host names hold none of the punctuation of OpenSSL's extension syntax. */
static const char *hosts_list(const struct vault *vault, struct buffer *text)
{
	for (size_t i = 0; i < vault->count; i++) {
		const char *host = vault->entries[i].secret.host;
		struct ip_address address;

		buffer_printf(text, "%s%s:%s", i ? "," : "",
			      ip_parse(host, &address) == 0 ? "IP" : "DNS", host);
	}
	return text->failed ? "" : text->data;
}

static X509 *root_new(EVP_PKEY *key)
{
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};

	return certificate_new(&(struct identity){ "Picket sandbox CA", key, extensions }, NULL,
			       key);
}

static X509 *leaf_new(const struct vault *vault, EVP_PKEY *key, X509 *root, EVP_PKEY *root_key)
{
	AUTO(buffer_fini) struct buffer hosts = { 0 };
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_authority_key_identifier, "keyid" },
		{ NID_subject_alt_name, hosts_list(vault, &hosts) },
		{ 0 },
	};

	return certificate_new(&(struct identity){ "Picket credential broker", key, extensions },
			       root, root_key);
}

static bool pem_append(X509 *certificate, struct buffer *pem)
{
	AUTO(BIO_free) BIO *memory = BIO_new(BIO_s_mem());
	char *text;

	if (!memory || !PEM_write_bio_X509(memory, certificate))
		return false;

	long size = BIO_get_mem_data(memory, &text);
	buffer_add(pem, text, (size_t)size);
	return !pem->failed;
}

bool authority_create(const struct vault *vault, SSL_CTX *context, struct buffer *pem)
{
	/* The CA's key is dropped on return: nothing more can ever be signed with it. */
	AUTO(EVP_PKEY_free) EVP_PKEY *root_key = EVP_EC_gen("P-256");
	AUTO(EVP_PKEY_free) EVP_PKEY *leaf_key = EVP_EC_gen("P-256");
	AUTO(X509_free) X509 *root = root_key && leaf_key ? root_new(root_key) : NULL;
	AUTO(X509_free) X509 *leaf = root ? leaf_new(vault, leaf_key, root, root_key) : NULL;

	return leaf && SSL_CTX_use_certificate(context, leaf) &&
	       SSL_CTX_use_PrivateKey(context, leaf_key) && pem_append(root, pem);
}
