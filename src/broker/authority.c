#include "broker/authority.h"

#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/auto.h"
#include "protocol/relay.h"

#define CURVE_NAME "P-256"

enum {
	POINT_SIZE = 65,
	DAYS_BEFORE = 1,
	DAYS_AFTER = 3650,
};

DEFINE_AUTO(X509 *, X509_free)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)
DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(BIGNUM *, BN_clear_free)
DEFINE_AUTO(EC_GROUP *, EC_GROUP_free)
DEFINE_AUTO(EC_POINT *, EC_POINT_free)
DEFINE_AUTO(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)
DEFINE_AUTO(OSSL_PARAM *, OSSL_PARAM_free)
DEFINE_AUTO(OSSL_PARAM_BLD *, OSSL_PARAM_BLD_free)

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

/* Stores the public half of a private key. */
static bool point_of(const BIGNUM *scalar, unsigned char bytes[static POINT_SIZE])
{
	AUTO(EC_GROUP_free)
	EC_GROUP *curve = EC_GROUP_new_by_curve_name(EC_curve_nist2nid(CURVE_NAME));
	AUTO(EC_POINT_free) EC_POINT *point = curve ? EC_POINT_new(curve) : NULL;

	return point && EC_POINT_mul(curve, point, scalar, NULL, NULL, NULL) &&
	       EC_POINT_point2oct(curve, point, POINT_CONVERSION_UNCOMPRESSED, bytes, POINT_SIZE,
				  NULL) == POINT_SIZE;
}

/* The seed's last bit is dropped, which keeps it below the curve's order. */
static EVP_PKEY *key_from(const struct broker_seed *seed)
{
	AUTO(OSSL_PARAM_BLD_free) OSSL_PARAM_BLD *parts = OSSL_PARAM_BLD_new();
	AUTO(EVP_PKEY_CTX_free) EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	AUTO(BN_clear_free) BIGNUM *scalar = NULL;
	unsigned char point[POINT_SIZE];
	EVP_PKEY *key = NULL;

	if (!parts || !maker || BN_hex2bn(&scalar, seed->digits) != BROKER_SEED_DIGITS ||
	    !BN_rshift1(scalar, scalar) || !point_of(scalar, point) ||
	    !OSSL_PARAM_BLD_push_utf8_string(parts, OSSL_PKEY_PARAM_GROUP_NAME, CURVE_NAME, 0) ||
	    !OSSL_PARAM_BLD_push_BN(parts, OSSL_PKEY_PARAM_PRIV_KEY, scalar) ||
	    !OSSL_PARAM_BLD_push_octet_string(parts, OSSL_PKEY_PARAM_PUB_KEY, point, sizeof(point)))
		return NULL;

	AUTO(OSSL_PARAM_free) OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(parts);
	if (parameters && EVP_PKEY_fromdata_init(maker) == 1)
		EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, parameters);
	return key;
}

static X509 *root_new(EVP_PKEY *key)
{
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};

	return certificate_new(&(struct identity){ RELAY_AUTHORITY_NAME, key, extensions }, NULL,
			       key);
}

/* Host names hold none of the punctuation of OpenSSL's extension syntax. */
static X509 *leaf_new(const struct authority *authority, const char *host)
{
	char name[sizeof("DNS:") + HOSTNAME_SIZE];
	struct ip_address address;

	snprintf(name, sizeof(name), "%s:%s", ip_parse(host, &address) == 0 ? "IP" : "DNS", host);

	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_authority_key_identifier, "keyid" },
		{ NID_subject_alt_name, name },
		{ 0 },
	};

	return certificate_new(
		&(struct identity){ "Picket credential broker", authority->leaf_key, extensions },
		authority->root, authority->root_key);
}

bool certificate_append(X509 *certificate, struct buffer *pem)
{
	AUTO(BIO_free) BIO *memory = BIO_new(BIO_s_mem());
	char *text;

	if (!memory || !PEM_write_bio_X509(memory, certificate))
		return false;

	long size = BIO_get_mem_data(memory, &text);
	buffer_add(pem, text, (size_t)size);
	return !pem->failed;
}

bool authority_init(struct authority *authority, const struct broker_seed *seed, struct buffer *pem)
{
	authority->root_key = key_from(seed);
	authority->leaf_key = EVP_EC_gen(CURVE_NAME);
	authority->root = authority->root_key ? root_new(authority->root_key) : NULL;
	return authority->root && authority->leaf_key && certificate_append(authority->root, pem);
}

bool authority_vouch(const struct authority *authority, SSL *ssl, const char *host)
{
	AUTO(X509_free) X509 *leaf = leaf_new(authority, host);

	return leaf && SSL_use_certificate(ssl, leaf) &&
	       SSL_use_PrivateKey(ssl, authority->leaf_key);
}
