/* Blobs: the files of an image's source, and their SHA-256 digests. */
#pragma once

#include <openssl/evp.h>
#include <sys/types.h>

#include "base/auto.h"
#include "base/error.h"
#include "unpack/protocol.h"

#define BLOB_CHUNK (256 * KIB)

/* A range of a file that stays open until the program ends. */
struct blob_range {
	int fd;
	uint64_t offset, size;
};

/* Reads on from the start of the range, and shrinks it. Returns 0 at its end. */
ssize_t blob_take(struct blob_range *blob, void *bytes, size_t size);

/* Fails unless the blob has this digest. */
int blob_verify(struct blob_range blob, const char *digest, struct error *error);

DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)

/* NULL if it cannot. */
EVP_MD_CTX *sha256_begin(void);

/* Leaves `digest` empty if it cannot. */
void sha256_finish(EVP_MD_CTX *hash, char digest[DIGEST_SIZE]);
void sha256_of(const void *bytes, size_t size, char digest[DIGEST_SIZE]);

int sha256_compare(const char *found, const char *wanted, struct error *error);
