/*
 * A growing list of owned strings, for arguments, environments and settings.
 * A zeroed struct is an empty list. Once it holds anything, items[count] is NULL.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strv {
	char **items;
	size_t count;
};

/* Both append a copy, and return 0 or -ENOMEM. */
int strv_add(struct strv *list, const char *text);
int strv_extend(struct strv *list, const struct strv *more);

/* Appends each piece of `text` between separators, without its outer spaces; skips empty ones. */
int strv_add_split(struct strv *list, const char *text, char separator);

bool strv_contains(const struct strv *list, const char *text);

/* For lists of KEY=VALUE: the value of the last entry for `key`, or NULL. */
const char *strv_lookup(const struct strv *list, const char *key);

/* Adds KEY=VALUE, in place of any entry for the same key. */
int strv_assign(struct strv *list, const char *key, const char *value);

void strv_fini(struct strv *list);
