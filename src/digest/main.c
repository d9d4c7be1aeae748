/* picket-digest: prints the SHA-256 of its standard input. It is a program of its own so that
 * picket and oci-run need not load OpenSSL. */
#include "base/macro.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	static unsigned char chunk[256 * KIB];
	unsigned char digest[EVP_MAX_MD_SIZE];
	unsigned length = 0;
	ssize_t size = 0;

	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
				    OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
				    OPENSSL_INIT_NO_ADD_ALL_DIGESTS,
			    NULL);

	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool good = context && EVP_DigestInit(context, EVP_sha256());

	while (good && (size = read(STDIN_FILENO, chunk, sizeof(chunk))) > 0)
		good = EVP_DigestUpdate(context, chunk, size);
	good = good && size == 0 && EVP_DigestFinal(context, digest, &length);
	EVP_MD_CTX_free(context);
	for (unsigned i = 0; good && i < length; i++)
		printf("%02x", digest[i]);
	return good && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
