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

struct spelling {
	const char *typed;
	const char *prefix; /* shown before the suggestion, such as "--"; may be NULL */
	size_t distance;
	char nearest[SPELLING_WORD_MAX];
	char hint[2 * SPELLING_WORD_MAX];
};

void spelling_consider(struct spelling *guess, const char *known);

/* Returns "; did you mean WORD?", or "" if nothing was near. It lives as long as `guess`. */
const char *spelling_hint(struct spelling *guess);
