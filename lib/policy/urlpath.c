#include "policy/urlpath.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/macro.h"

enum mark {
	MARK_SLASH = 1, /* %2F */
	MARK_STAR,
	MARK_STARS,
};

/* What some servers do to a path, and others do not. They apply in this order. */
enum habit {
	HABIT_DECODE_AGAIN = 1 << 0, /* as behind a proxy that decodes too */
	HABIT_CUT = 1 << 1, /* at an escaped "?" or "#", for the same reason */
	HABIT_SLASH = 1 << 2, /* %2F divides segments */
	HABIT_BACKSLASH = 1 << 3, /* so does "\" */
	HABIT_AUTHORITY = 1 << 4, /* "//a/b" is the path "/b" of the host "a" */
	HABIT_PARAMETERS = 1 << 5, /* a segment ends at ";" */
	HABIT_TRIM = 1 << 6, /* and before its last dots and spaces, as on Windows */
	HABIT_TIDY = 1 << 7, /* empty segments and "." go, and ".." climbs */
	HABITS_ALL = (1 << 8) - 1,
};

enum {
	ESCAPE_SIZE = sizeof("%2F") - 1,
	DECODINGS_MAX = 4,
	/* It bounds the work: each doubles the number of readings. */
	HABITS_MAX = 5,
};

int urlpath_escape(const char *text, size_t size)
{
	if (size < ESCAPE_SIZE || text[0] != '%' || !isxdigit((unsigned char)text[1]) ||
	    !isxdigit((unsigned char)text[2]))
		return -1;

	int value = 0;
	for (int i = 1; i < ESCAPE_SIZE; i++)
		value = value * HEXADECIMAL +
			(isdigit((unsigned char)text[i])
				 ? text[i] - '0'
				 : tolower((unsigned char)text[i]) - 'a' + DECIMAL);
	return value;
}

/* Returns how many escapes it has decoded, or -1 if one stands for a control byte. */
static int decode(char *path)
{
	int count = 0;
	char *out = path;

	for (; *path; out++) {
		int value = urlpath_escape(path, ESCAPE_SIZE);

		if (value >= 0 && iscntrl(value))
			return -1;
		*out = (char)(value < 0 ? *path : value == '/' ? MARK_SLASH : value);
		path += value < 0 ? 1 : ESCAPE_SIZE;
		count += value >= 0;
	}
	*out = '\0';
	return count;
}

static bool decode_fully(char *path)
{
	int count = 1;

	for (int round = 0; round < DECODINGS_MAX && count > 0; round++)
		count = decode(path);
	return count == 0;
}

static void replace(char *path, char old, char new)
{
	while ((path = strchr(path, old)))
		*path++ = new;
}

static bool is_dots(const char *segment, size_t length)
{
	return length && length <= 2 && strspn(segment, ".") >= length;
}

static size_t segment_length(const char *segment, unsigned habits)
{
	size_t length = strcspn(segment, habits & HABIT_PARAMETERS ? "/;" : "/");

	if (habits & HABIT_TRIM && !is_dots(segment, length))
		while (length && strchr(". ", segment[length - 1]))
			length--;
	return length;
}

static void segments_rewrite(char *path, unsigned habits)
{
	char *out = path;

	for (const char *next = path; *next;) {
		const char *segment = next + 1;
		size_t length = segment_length(segment, habits);

		next = strchrnul(segment, '/');
		if (habits & HABIT_TIDY && (!length || is_dots(segment, length))) {
			if (length == 2)
				out = memrchr(path, '/', (size_t)(out - path)) ?: path;
			if (*next)
				continue;
			length = 0;
		}
		*out++ = '/';
		out = (char *)memmove(out, segment, length) + length;
	}
	*out = '\0';
}

/* Nothing here makes the path longer, or takes away its first slash. */
static void habits_apply(char *path, unsigned habits)
{
	if (habits & HABIT_DECODE_AGAIN)
		decode_fully(path);
	if (habits & HABIT_CUT)
		path[strcspn(path, "?#")] = '\0';
	if (habits & HABIT_SLASH)
		replace(path, MARK_SLASH, '/');
	if (habits & HABIT_BACKSLASH)
		replace(path, '\\', '/');
	if (habits & HABIT_AUTHORITY && path[1] == '/') {
		const char *rest = strchr(path + strspn(path, "/"), '/') ?: "/";

		memmove(path, rest, strlen(rest) + 1);
	}
	if (habits)
		segments_rewrite(path, habits);
}

void urlpath_read(const struct urlpath *path, unsigned habits, char reading[URLPATH_SIZE])
{
	stpcpy(reading, path->bytes);
	habits_apply(reading, habits);
}

/* Careless decoders take C0 AE for a dot. */
static bool has_overlong_character(const char *path)
{
	static const struct {
		unsigned char first, second_below;
	} forms[] = { { 0xc0, 0xff }, { 0xc1, 0xff }, { 0xe0, 0xa0 },
		      { 0xf0, 0x90 }, { 0xf8, 0x88 }, { 0xfc, 0x84 } };

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		for (const char *at = path; (at = strchr(at, forms[i].first)); at++)
			if ((unsigned char)at[1] < forms[i].second_below)
				return true;
	return false;
}

/* Whether any server could take a segment for "..". */
static bool may_climb(const char *path)
{
	while (*path) {
		size_t length = strcspn(++path, "/\\\1;?#");

		if (strspn(path, ". ") == length && memmem(path, length, "..", 2))
			return true;
		path += strcspn(path, "/\\\1");
	}
	return false;
}

/* One habit can make way for another, so each is tried on what all those before it leave. */
static unsigned habits_find(const char *bytes)
{
	char before[URLPATH_SIZE], after[URLPATH_SIZE];
	unsigned found = 0;

	for (unsigned habit = 1; habit & HABITS_ALL; habit <<= 1) {
		for (unsigned earlier = found; !(found & habit); earlier = (earlier - 1) & found) {
			stpcpy(before, bytes);
			stpcpy(after, bytes);
			habits_apply(before, earlier);
			habits_apply(after, earlier | habit);
			found |= strcmp(before, after) != 0 ? habit : 0;
			if (!earlier)
				break;
		}
	}
	return found;
}

const char *urlpath_parse(const char *text, struct urlpath *out)
{
	char plainest[URLPATH_SIZE];

	if (strlen(text) >= URLPATH_SIZE - 1)
		return "the path is too long to be judged";
	if (text[0] != '/')
		return "the path does not start with a slash";
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at) || *at == '#' ||
		    (*at == '%' && urlpath_escape(at, ESCAPE_SIZE) < 0))
			return "the path is malformed";

	stpcpy(out->bytes, text);
	stpcpy(plainest, text);
	if (decode(out->bytes) < 0 || !decode_fully(plainest) || has_overlong_character(plainest))
		return "the path hides a character in its escapes";
	out->habits = habits_find(out->bytes);
	/* Each server on the way may climb before or after it does the rest. */
	if (may_climb(plainest) &&
	    (out->habits != HABIT_TIDY || strstr(text, "//") || strcasestr(text, "%2e")))
		return "the path has a \"..\" that servers would read differently";
	return __builtin_popcount(out->habits) > HABITS_MAX
		       ? "the path can be read in too many ways"
		       : NULL;
}

/* Returns what is wrong with the pattern's next byte, or how it is stored and how much it took. */
static const char *pattern_step(const char *text, size_t left, char *byte, size_t *taken)
{
	int escaped = urlpath_escape(text, left);
	bool ends_segment = left == 1 || text[1] == '/';

	*byte = *text;
	*taken = 1;
	if (escaped >= 0) {
		*byte = (char)(escaped == '/' ? MARK_SLASH : escaped);
		*taken = ESCAPE_SIZE;
		return iscntrl(escaped) ? "a path cannot hold a control character" : NULL;
	}
	if (*text == '*' && !ends_segment && text[1] == '*') {
		*byte = MARK_STARS;
		*taken = 2;
		return text[-1] == '/' && (left == 2 || text[2] == '/')
			       ? NULL
			       : "\"**\" must be a whole segment";
	}
	if (*text == '*')
		*byte = MARK_STAR;
	if (*text == '?' || *text == '#')
		return "a rule does not look at the query or the fragment";
	if (*text == ',')
		return "give each path a rule of its own, and write a comma in one as %2C";
	if (*text == '%' || *text == ' ' || iscntrl((unsigned char)*text))
		return "write \"%\" in a path as %25, and a space as %20";
	return NULL;
}

const char *urlpattern_parse(const char *text, size_t length, char pattern[URLPATTERN_SIZE],
			     size_t *wrong)
{
	size_t size = 0, segment = 0, taken;
	char plainest[URLPATTERN_SIZE];

	for (*wrong = 0; *wrong < length; *wrong += taken) {
		const char *fault =
			pattern_step(text + *wrong, length - *wrong, &pattern[size], &taken);
		bool ends = pattern[size] == '/';

		if (fault || ++size == URLPATTERN_SIZE)
			return fault ?: "the path is too long; end it with \"**\"";
		pattern[size] = '\0';
		if ((ends && size > 1 && size - 1 == segment) ||
		    ((ends || *wrong + taken == length) &&
		     is_dots(pattern + segment, size - ends - segment)))
			return "a path cannot have an empty segment, \".\" or \"..\"";
		segment = ends ? size : segment;
	}
	*wrong = 0;
	stpcpy(plainest, pattern);
	return decode_fully(plainest) ? NULL : "the path hides a character in its escapes";
}

char *urlpattern_format(const char *pattern, char text[URLPATTERN_TEXT_SIZE])
{
	char *out = text;

	for (const char *at = pattern; *at; at++) {
		unsigned char c = (unsigned char)*at;
		/* After any other "@", an address would be taken for the rule's range. */
		bool is_plain = isalnum(c) || strchr("/-._~+=:;!$&()", c) ||
				(c == '@' && isalpha((unsigned char)at[1]) && !strchr(at, ':'));

		if (c == MARK_STAR || c == MARK_STARS)
			out = stpcpy(out, c == MARK_STAR ? "*" : "**");
		else
			out += snprintf(out, ESCAPE_SIZE + 1, is_plain ? "%c" : "%%%02X",
					c == MARK_SLASH ? '/' : c);
	}
	*out = '\0';
	return text;
}

static bool segment_ends(const char *at)
{
	return !*at || *at == '/';
}

/* Here and below, a mismatch goes back only to the latest wildcard, which is enough. */
static bool segment_matches(const char *pattern, const char *text, bool folds)
{
	const char *star = NULL, *resume = NULL;

	while (!segment_ends(text)) {
		if (*pattern == MARK_STAR) {
			star = ++pattern;
			resume = text;
		} else if (*pattern == *text || (folds && tolower((unsigned char)*pattern) ==
								  tolower((unsigned char)*text))) {
			pattern++;
			text++;
		} else if (star) {
			pattern = star;
			text = ++resume;
		} else {
			return false;
		}
	}
	while (*pattern == MARK_STAR)
		pattern++;
	return segment_ends(pattern);
}

static const char *segment_next(const char *at)
{
	return strchrnul(at + 1, '/');
}

static bool is_stars(const char *at)
{
	return at[0] == '/' && at[1] == MARK_STARS;
}

/* `text` may be a pattern too. */
static bool matches(const char *pattern, const char *text, bool folds)
{
	const char *stars = NULL, *resume = NULL;

	while (*text) {
		if (is_stars(pattern)) {
			stars = pattern = segment_next(pattern);
			resume = text;
		} else if (*pattern && !is_stars(text) &&
			   segment_matches(pattern + 1, text + 1, folds)) {
			pattern = segment_next(pattern);
			text = segment_next(text);
		} else if (stars) {
			pattern = stars;
			text = resume = segment_next(resume);
		} else {
			return false;
		}
	}
	while (is_stars(pattern))
		pattern = segment_next(pattern);
	return !*pattern;
}

bool urlpattern_matches(const char *pattern, unsigned habits, const char *reading)
{
	char read[URLPATTERN_SIZE];

	stpcpy(read, pattern);
	habits_apply(read, habits);
	return matches(read, reading, false);
}

static void last_slash_drop(char *path)
{
	size_t length = strlen(path);

	if (path[length - 1] == '/')
		path[length - 1] = '\0';
}

bool urlpattern_catches(const char *pattern, unsigned habits, const char *reading)
{
	char read[URLPATTERN_SIZE], path[URLPATH_SIZE];

	if (matches(pattern, reading, true))
		return true;
	stpcpy(read, pattern);
	stpcpy(path, reading);
	habits_apply(read, habits | HABIT_SLASH);
	replace(path, MARK_SLASH, '/');
	last_slash_drop(read);
	last_slash_drop(path);
	return matches(read, path, true);
}

size_t urlpattern_cost(const char *pattern)
{
	const char marks[] = { MARK_STAR, MARK_STARS, '\0' };

	return strlen(pattern + strcspn(pattern, marks)) ?: *pattern != '\0';
}

bool urlpattern_covers(const char *outer, const char *inner)
{
	return matches(outer, inner, false);
}

static bool matches_each_reading(const char *pattern, const struct urlpath *path)
{
	char reading[URLPATH_SIZE];
	unsigned habits = 0;

	do {
		urlpath_read(path, habits, reading);
		if (!urlpattern_matches(pattern, habits, reading))
			return false;
	} while ((habits = (habits - path->habits) & path->habits));
	return true;
}

static bool can_be_written(const char *pattern)
{
	char text[URLPATTERN_TEXT_SIZE], again[URLPATTERN_SIZE];
	size_t wrong;

	urlpattern_format(pattern, text);
	return !urlpattern_parse(text, strlen(text), again, &wrong);
}

/* It widens the path a segment at a time, and ends with all paths at the latest. */
void urlpattern_suggest(const struct urlpath *path, char pattern[URLPATTERN_SIZE])
{
	size_t length = strnlen(path->bytes, URLPATTERN_SIZE - sizeof(URLPATTERN_ALL));
	bool is_whole = !path->bytes[length];

	*(char *)mempcpy(pattern, path->bytes, length) = '\0';
	while (length &&
	       !(is_whole && can_be_written(pattern) && matches_each_reading(pattern, path))) {
		length = (size_t)((char *)memrchr(pattern, '/', length) - pattern);
		stpcpy(pattern + length, URLPATTERN_ALL);
		is_whole = true;
	}
}
