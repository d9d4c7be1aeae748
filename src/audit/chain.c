#include "audit/chain.h"

void chain_init(struct chain *chain)
{
	chain->context = EVP_MD_CTX_new();
	chain->failed = !chain->context || EVP_DigestInit(chain->context, EVP_sha256()) != 1;
}

void chain_fini(struct chain *chain)
{
	EVP_MD_CTX_free(TAKE(chain->context));
}

void chain_add(struct chain *chain, const void *bytes, size_t size)
{
	chain->failed = chain->failed || EVP_DigestUpdate(chain->context, bytes, size) != 1;
}

bool chain_digest(const struct chain *chain, uint8_t digest[static SHA256_DIGEST_LENGTH])
{
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *copy = EVP_MD_CTX_new();

	return !chain->failed && copy && EVP_MD_CTX_copy_ex(copy, chain->context) == 1 &&
	       EVP_DigestFinal_ex(copy, digest, NULL) == 1;
}
