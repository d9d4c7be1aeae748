/*
 * The paths of HTTP requests, and the patterns that rules give for them.
 *
 * A request goes to its server as the guest spelled it, and servers do not agree on what a spelling
 * means. One takes "/a%2Fb" for two segments, and another for one; one drops ";x" from a segment,
 * and another keeps it. So a path has several *readings*, one for each mix of the habits that would
 * change it. It must be allowed in all of them, and denied in none. Most paths have just one.
 *
 * Paths and patterns are kept decoded. No control byte is let in, so a few of those serve as marks.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	URLPATH_SIZE = 4096,
	URLPATTERN_SIZE = 256,
	URLPATTERN_TEXT_SIZE = 3 * URLPATTERN_SIZE,
};

/* Decoded, it is "/" and then a "**". */
#define URLPATTERN_ALL "/\3"

struct urlpath {
	char bytes[URLPATH_SIZE];
	unsigned habits; /* those that matter to it; each subset of these bits is a reading */
};

/* The byte for which the text's first escape stands, or -1 if it starts with none. */
int urlpath_escape(const char *text, size_t size);

/* Takes a path without its query. Returns NULL, or why nobody can tell where it leads. */
const char *urlpath_parse(const char *text, struct urlpath *out);

/* Writes one reading of the path. */
void urlpath_read(const struct urlpath *path, unsigned habits, char reading[URLPATH_SIZE]);

/* In a pattern, "*" stands for any part of one segment, and a segment "**" for any number of them.
 * Returns NULL; or what is wrong, and where in `*wrong`. */
const char *urlpattern_parse(const char *text, size_t length, char pattern[URLPATTERN_SIZE],
			     size_t *wrong);

/* Returns `text`, which holds nothing that a shell's single quotes or a list of rules would mind.
 */
char *urlpattern_format(const char *pattern, char text[URLPATTERN_TEXT_SIZE]);

/* `reading` was made with `habits`. */
bool urlpattern_matches(const char *pattern, unsigned habits, const char *reading);

/* The same for a denial, to which neither case nor a slash at the end makes a difference. */
bool urlpattern_catches(const char *pattern, unsigned habits, const char *reading);

/* How often a match may have to look at each byte of a path. */
size_t urlpattern_cost(const char *pattern);

/* Whether `outer` matches all that `inner` does. It may miss that it does, but never errs the other
 * way. */
bool urlpattern_covers(const char *outer, const char *inner);

/* Makes a narrow pattern that matches each reading of the path. */
void urlpattern_suggest(const struct urlpath *path, char pattern[URLPATTERN_SIZE]);
