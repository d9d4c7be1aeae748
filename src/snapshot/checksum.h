/* SHA-256, by way of picket-digest. */
#pragma once

#include "base/error.h"

/* In hexadecimal, and not terminated. */
struct checksum {
	char digits[64];
};

/* A program that has loaded OpenSSL anyway gives its SHA256() here, before it starts any thread.
 * Bytes in memory are then hashed without another program. */
typedef unsigned char *sha256_function(const unsigned char *bytes, size_t size,
				       unsigned char *digest);
void checksum_use(sha256_function *sha256);

int checksum_file(int fd, struct checksum *sum, struct error *error);
int checksum_bytes(const void *bytes, size_t size, struct checksum *sum, struct error *error);

/* A checksum that only this user on this host can make. It uses a key of the user's, which `create`
 * makes if there is none. Gives all zeroes, which matches nothing, if there is no key to be had. */
struct checksum checksum_seal(const void *bytes, size_t size, bool create);

bool checksum_matches(const struct checksum *one, const struct checksum *other);
