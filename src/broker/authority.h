/*
 * The sandbox's own certificate authority. Its key is made from a seed, so that a sandbox which is
 * restored has the key that its running programs trust. It is never stored.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "protocol/broker.h"

struct authority {
	X509 *root;
	EVP_PKEY *root_key, *leaf_key;
};

/* Appends the CA's certificate, in PEM, to `pem`. Returns false if OpenSSL fails. */
bool authority_init(struct authority *authority, const struct broker_seed *seed,
		    struct buffer *pem);

/* Has the connection present a certificate for `host`, and for nothing else. */
bool authority_vouch(const struct authority *authority, SSL *ssl, const char *host);

/* Appends a certificate in PEM. */
bool certificate_append(X509 *certificate, struct buffer *pem);
