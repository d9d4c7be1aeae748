/*
 * Finds the word that a person probably meant:
 *
 *	struct spelling guess = { .typed = word };
 *	for (each known word)
 *		spelling_consider(&guess, known);
 *	error_set(error, -EINVAL, "unknown verb \"%s\"%s", word, spelling_hint(&guess));
 */
#pragma once

#include <stddef.h>

#define SPELLING_WORD_MAX 48
#define SPELLING_PREFIX_MAX 128

struct spelling {
	const char *typed;
	const char *prefix; /* shown before the suggestion, such as "--"; may be NULL */
	size_t distance;
	char nearest[SPELLING_WORD_MAX];
	char hint[sizeof("; did you mean ?") + SPELLING_PREFIX_MAX + SPELLING_WORD_MAX];
};

void spelling_consider(struct spelling *guess, const char *known);

/* The same for each of the words that `separator` divides. */
void spelling_consider_all(struct spelling *guess, const char *words, char separator);

/* Returns the position of a word among those, in any case; or -1. */
int spelling_index(const char *words, char separator, const char *word, size_t length);

/* Returns "; did you mean WORD?", or "" if nothing was near. It lives as long as `guess`. */
const char *spelling_hint(struct spelling *guess);
