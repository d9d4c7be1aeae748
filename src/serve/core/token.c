#include "serve/core/token.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/random.h>

static const char digits[] = "0123456789abcdef";

int token_make(char *text, size_t size, struct error *error)
{
	if (getrandom(text, size, 0) != (ssize_t)size)
		return error_errno(error, "cannot get random bytes");
	for (size_t i = 0; i < size; i++)
		text[i] = digits[(unsigned char)text[i] % HEXADECIMAL];
	text[size - 1] = '\0';
	return 0;
}

bool token_is_well_formed(const char *text, size_t size)
{
	return strspn(text, digits) == size - 1 && !text[size - 1];
}

/* A secret's length is no secret. */
bool token_matches(const char *secret, const char *offered)
{
	size_t size = strlen(secret);

	return size && offered && strlen(offered) == size &&
	       CRYPTO_memcmp(secret, offered, size) == 0;
}
