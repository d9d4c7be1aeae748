#include "base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* A word is near if at most one letter in this many is wrong. */
#define LETTERS_PER_MISTAKE 3

static bool letters_match(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The number of insertions, deletions, changes and swaps between two short words. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned char cost[SPELLING_WORD_MAX][SPELLING_WORD_MAX];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			int best = cost[i - 1][j - 1] + !letters_match(a[i - 1], b[j - 1]);

			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void spelling_consider(struct spelling *guess, const char *known)
{
	size_t typed_length = strlen(guess->typed);
	size_t known_length = strlen(known);

	if (typed_length >= SPELLING_WORD_MAX || known_length >= SPELLING_WORD_MAX)
		return;

	size_t distance = edit_distance(guess->typed, typed_length, known, known_length);
	size_t shorter = MIN(typed_length, known_length);
	bool same_start = shorter >= LETTERS_PER_MISTAKE && !strncmp(guess->typed, known, shorter);

	if (!same_start && distance > MAX(typed_length, known_length) / LETTERS_PER_MISTAKE)
		return;
	if (guess->nearest[0] && distance >= guess->distance)
		return;
	guess->distance = distance;
	memcpy(guess->nearest, known, known_length + 1);
}

void spelling_consider_all(struct spelling *guess, const char *words, char separator)
{
	while (*words) {
		const char *end = strchrnul(words, separator);
		char word[SPELLING_WORD_MAX];

		snprintf(word, sizeof(word), "%.*s", (int)(end - words), words);
		spelling_consider(guess, word);
		words = *end ? end + 1 : end;
	}
}

int spelling_index(const char *words, char separator, const char *word, size_t length)
{
	for (int index = 0; *words; index++) {
		const char *end = strchrnul(words, separator);

		if ((size_t)(end - words) == length && strncasecmp(words, word, length) == 0)
			return index;
		words = *end ? end + 1 : end;
	}
	return -1;
}

const char *spelling_hint(struct spelling *guess)
{
	if (!guess->nearest[0])
		return "";
	snprintf(guess->hint, sizeof(guess->hint), "; did you mean %s%s?",
		 guess->prefix ? guess->prefix : "", guess->nearest);
	return guess->hint;
}
