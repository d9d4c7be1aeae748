/* Whom the broker trusts to vouch for a server. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "base/error.h"

/* The host's store, or SSL_CERT_FILE. */
int trust_add_host(SSL_CTX *context, struct error *error);

/* Adds the certificates of a PEM file, and appends them, and nothing else of it, to `pem`. */
int trust_add_file(SSL_CTX *context, const char *path, struct buffer *pem, struct error *error);
