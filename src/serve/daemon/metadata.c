#include "serve/daemon/metadata.h"

#include <ctype.h>
#include <linux/limits.h>
#include <stdio.h>
#include <strings.h>

#define HEADER_PREFIX "X-Metadata-"
#define NAME_PREFIX "user.e2b."
#define KEY_MAX (XATTR_NAME_MAX + 1 - sizeof(NAME_PREFIX))

static size_t size_of(const struct strv *metadata)
{
	size_t size = 0;

	for (size_t i = 0; i < metadata->count; i++)
		size += strlen(metadata->items[i]);
	return size;
}

static bool has_key(const struct strv *metadata, const char *key)
{
	for (size_t i = 0; i < metadata->count; i += 2)
		if (strcmp(metadata->items[i], key) == 0)
			return true;
	return false;
}

static int add_pair(struct strv *metadata, const char *key, const char *value)
{
	if (size_of(metadata) + strlen(key) + strlen(value) > METADATA_MAX)
		return -E2BIG;
	return strv_add(metadata, key) ?: strv_add(metadata, value);
}

static int take_header(void *metadata, const char *name, const char *value)
{
	char key[KEY_MAX + 1];

	if (strncasecmp(name, HEADER_PREFIX, strlen(HEADER_PREFIX)) != 0)
		return 0;
	name += strlen(HEADER_PREFIX);
	if (!*name || strlen(name) > KEY_MAX)
		return -EINVAL;
	for (size_t i = 0; i == 0 || name[i - 1]; i++)
		key[i] = (char)tolower((unsigned char)name[i]);
	return has_key(metadata, key) ? -EINVAL : add_pair(metadata, key, value);
}

int metadata_from_headers(const struct request *request, struct strv *metadata, struct error *error)
{
	int result = request_headers(request, take_header, metadata);

	if (result == -E2BIG)
		return error_raise(error, ERROR_INVALID, "the metadata is larger than %zu bytes",
				   METADATA_MAX);
	if (result == -EINVAL)
		return error_raise(error, ERROR_INVALID,
				   "a key of metadata has 1 to %zu characters, and comes once",
				   KEY_MAX);
	return result;
}

/* Moves on to the next of our names in what listxattr() has given, which has been terminated. */
static const char *next_name(struct reader *names)
{
	while (names->left) {
		const char *name = (const char *)names->next;

		reader_take(names, MIN(strlen(name) + 1, names->left));
		if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0)
			return name;
	}
	return NULL;
}

static struct reader names_of(char *list, long size)
{
	list[MAX(size, 0)] = '\0';
	return reader_of(list, MAX(size, 0));
}

void metadata_load(struct sandbox_files *files, const char *path, struct strv *metadata)
{
	char list[XATTR_LIST_MAX + 1], value[METADATA_MAX + 1];
	struct reader names = names_of(
		list, FILES_CALL(files, llistxattr, TEXT(path), ROOM(list, XATTR_LIST_MAX)));

	for (const char *name; (name = next_name(&names));) {
		long size = FILES_CALL(files, lgetxattr, TEXT(path), TEXT(name),
				       ROOM(value, METADATA_MAX));

		if (size < 0 || memchr(value, '\0', size))
			continue;
		value[size] = '\0';
		if (add_pair(metadata, name + strlen(NAME_PREFIX), value) < 0)
			return;
	}
}

int metadata_store(struct sandbox_files *files, long fd, const struct strv *metadata)
{
	char list[XATTR_LIST_MAX + 1], own[XATTR_NAME_MAX + 1];
	struct reader names = names_of(
		list, FILES_CALL(files, flistxattr, NUMBER(fd), ROOM(list, XATTR_LIST_MAX)));
	long result = 0;

	for (const char *name; result >= 0 && (name = next_name(&names));)
		result = FILES_CALL(files, fremovexattr, NUMBER(fd), TEXT(name));
	for (size_t i = 0; result >= 0 && i + 1 < metadata->count; i += 2) {
		const char *value = metadata->items[i + 1];

		snprintf(own, sizeof(own), NAME_PREFIX "%s", metadata->items[i]);
		result = FILES_CALL(files, fsetxattr, NUMBER(fd), TEXT(own), TEXT(value),
				    NUMBER(strlen(value)));
	}
	return (int)MIN(result, 0);
}

void metadata_put(struct json_writer *writer, const struct strv *metadata)
{
	if (!metadata->count)
		return;
	json_begin_object(writer, "metadata");
	for (size_t i = 0; i + 1 < metadata->count; i += 2)
		json_put_string(writer, metadata->items[i], metadata->items[i + 1]);
	json_end_object(writer);
}
