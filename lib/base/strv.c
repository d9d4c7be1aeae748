#include "base/strv.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Takes `text`, which is NULL after a failed allocation. */
static int strv_push(struct strv *list, char *text)
{
	char **items = text ? reallocarray(list->items, list->count + 2, sizeof(*items)) : NULL;

	if (!items) {
		free(text);
		return -ENOMEM;
	}
	items[list->count++] = text;
	items[list->count] = NULL;
	list->items = items;
	return 0;
}

int strv_add(struct strv *list, const char *text)
{
	return strv_push(list, strdup(text));
}

int strv_extend(struct strv *list, const struct strv *more)
{
	int status = 0;

	for (size_t i = 0; i < more->count && status == 0; i++)
		status = strv_add(list, more->items[i]);
	return status;
}

int strv_add_split(struct strv *list, const char *text, char separator)
{
	while (*text) {
		const char *next = strchrnul(text, separator);
		const char *end = next;

		while (text < end && isspace((unsigned char)*text))
			text++;
		while (text < end && isspace((unsigned char)end[-1]))
			end--;
		if (text < end && strv_push(list, strndup(text, end - text)) < 0)
			return -ENOMEM;
		text = *next ? next + 1 : next;
	}
	return 0;
}

bool strv_contains(const struct strv *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->items[i], text) == 0)
			return true;
	}
	return false;
}

static char **strv_find_key(const struct strv *list, const char *key)
{
	size_t length = strlen(key);

	for (size_t i = list->count; i-- > 0;) {
		if (strncmp(list->items[i], key, length) == 0 && list->items[i][length] == '=')
			return &list->items[i];
	}
	return NULL;
}

const char *strv_lookup(const struct strv *list, const char *key)
{
	char **entry = strv_find_key(list, key);

	return entry ? *entry + strlen(key) + 1 : NULL;
}

int strv_assign(struct strv *list, const char *key, const char *value)
{
	char **slot = strv_find_key(list, key);
	char *entry;

	if (asprintf(&entry, "%s=%s", key, value) < 0)
		return -ENOMEM;
	if (!slot)
		return strv_push(list, entry);
	free(*slot);
	*slot = entry;
	return 0;
}

void strv_fini(struct strv *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct strv){ 0 };
}
