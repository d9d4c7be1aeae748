/* The running SHA-256 of a log's bytes, which each seal states. */
#pragma once

#include <openssl/sha.h>

#include "audit/key.h"

struct chain {
	SHA256_CTX context;
};

void chain_init(struct chain *chain);
void chain_add(struct chain *chain, const void *bytes, size_t size);

/* The hash of everything added so far. False if that has failed. */
bool chain_digest(const struct chain *chain, uint8_t digest[static SHA256_DIGEST_LENGTH]);
