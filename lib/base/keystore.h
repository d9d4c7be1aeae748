/*
 * Trust stores in Java's JKS format, which every JVM reads. These end in no valid checksum: Java
 * verifies that only when it is given a password, and by default it is given none.
 */
#pragma once

#include "base/buffer.h"

enum {
	KEYSTORE_ENTRIES_MAX = 1024
};

/* Starts out zeroed. A certificate that is there already, or one too many, is left out. */
struct keystore {
	struct buffer entries;
	uint32_t count;
};

void keystore_fini(struct keystore *store);

/* Adds the certificates of PEM text. */
void keystore_add_pem(struct keystore *store, const char *text);

/* Adds those of another store, in JKS or in PKCS #12 without a password, as a JDK's own are. Leaves
 * out any that holds the text `except`. */
void keystore_add_store(struct keystore *store, const void *bytes, size_t size, const char *except);

/* Appends the store as a file. */
void keystore_write(const struct keystore *store, struct buffer *out);
