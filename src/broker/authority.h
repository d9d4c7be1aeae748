/*
 * The sandbox's own certificate authority. Its key signs one certificate at start-up and is then
 * forgotten, so it can vouch for the secrets' hosts and nothing else.
 */
#pragma once

#include <openssl/ssl.h>

#include "broker/vault.h"

/* Makes the CA and one certificate for all the vault's hosts. Has `context` present that, and
 * appends the CA's certificate, in PEM, to `pem`. Returns false if OpenSSL fails. */
bool authority_create(const struct vault *vault, SSL_CTX *context, struct buffer *pem);
