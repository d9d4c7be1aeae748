/* OpenSSL's newer interface first loads a provider. That would add 3 ms and 400 KiB to each sandbox
 * that has a log. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "audit/chain.h"

void chain_init(struct chain *chain)
{
	SHA256_Init(&chain->context);
}

void chain_add(struct chain *chain, const void *bytes, size_t size)
{
	SHA256_Update(&chain->context, bytes, size);
}

bool chain_digest(const struct chain *chain, uint8_t digest[static SHA256_DIGEST_LENGTH])
{
	SHA256_CTX copy = chain->context;

	return SHA256_Final(digest, &copy) == 1;
}
