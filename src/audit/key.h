/* Ed25519 keys, kept in the PEM files that `openssl pkey` reads and writes. */
#pragma once

#include <openssl/evp.h>

#include "base/auto.h"
#include "base/error.h"

enum {
	KEY_PUBLIC_SIZE = 32,
	KEY_SIGNATURE_SIZE = 64,
};

DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)
DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)

/* Writes a new private key to `path` and its public half to `path`.pub. Overwrites neither. */
int key_generate(const char *path, struct error *error);

int key_load_private(const char *path, EVP_PKEY **key, struct error *error);
int key_load_public(const char *path, EVP_PKEY **key, struct error *error);

/* To and from the raw public key, which a log's start record names. */
bool key_export(const EVP_PKEY *key, uint8_t bytes[static KEY_PUBLIC_SIZE]);
EVP_PKEY *key_import(const uint8_t bytes[static KEY_PUBLIC_SIZE]);

bool key_sign(EVP_PKEY *key, const void *message, size_t size,
	      uint8_t signature[static KEY_SIGNATURE_SIZE]);
bool key_check(EVP_PKEY *key, const void *message, size_t size,
	       const uint8_t signature[static KEY_SIGNATURE_SIZE]);
