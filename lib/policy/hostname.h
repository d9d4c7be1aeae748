/* Host names in the one form that the policy compares: lower case, without a trailing dot. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	HOSTNAME_LABEL_MAX = 63,
	HOSTNAME_MAX = 253,
	HOSTNAME_SIZE = 256,
};

/* The name under which a guest reaches the host's own loopback. */
#define HOSTNAME_OF_HOST "host.internal"

/*
 * Normalizes counted text. Labels hold letters, digits, "-" and "_". Returns false for anything
 * else, with the offset of the first wrong byte in `*wrong` if that is not NULL.
 */
bool hostname_parse(const char *text, size_t length, char name[HOSTNAME_SIZE], size_t *wrong);

/* Whether `name` has at least one more label in front of `domain`. */
bool hostname_is_below(const char *name, const char *domain);

/* Whether `name` looks like the dotted name `stem` with a search domain of two labels or more
 * after it. One label could make another site's name, as in example.com.au. */
bool hostname_extends(const char *name, const char *stem);
