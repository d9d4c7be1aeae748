#include "images/catalog.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/hash.h"
#include "base/hostfile.h"
#include "base/json_writer.h"

#define CATALOG_VERSION 1
#define STORE "images"
#define NAMES "names"
#define RECORD "image.json"
#define FOLDER_PREFIX "sha256-"
/* What the longest path in a tree leaves of PATH_MAX, less the store's own folders. */
#define STORE_PATH_MAX 800

const char *catalog_path(char path[PATH_MAX], const char *folder, const char *name)
{
	if (!*folder || snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
		*path = '\0';
	return path;
}

/* Anyone can make a name in /var/tmp first, and an image says what a sandbox runs. */
static bool is_strangers(const char *path)
{
	struct stat status;

	return geteuid() != 0 && lstat(path, &status) == 0 && status.st_uid != geteuid() &&
	       status.st_uid != 0;
}

int catalog_locate(const char *data_root, bool makes, char store[PATH_MAX], struct error *error)
{
	char given[PATH_MAX];

	if (!data_root)
		return error_raise(error, ERROR_INVALID, "there is no data root to keep images in");
	catalog_path(given, data_root, STORE);

	int result = makes ? hostfile_make_folders(given, S_IRWXU) : 0;

	if (result == 0 && !realpath(given, store))
		result = -errno;
	if (result == -ENOENT && !makes) {
		memcpy(store, given, PATH_MAX);
		return 0;
	}
	if (result == 0 && strlen(store) > STORE_PATH_MAX)
		result = -ENAMETOOLONG;
	if (result < 0)
		return error_wrap(error, result, "cannot use %s (--data-root chooses the place)",
				  given);
	if (is_strangers(data_root) || is_strangers(store))
		return error_set(error, -EPERM,
				 "%s belongs to another user; choose another --data-root", given);
	return 0;
}

/* Makes an id of a folder's name, which ends at `end`. */
static bool id_of_folder(const char *name, const char *end, char id[DIGEST_SIZE])
{
	if (strncmp(name, FOLDER_PREFIX, strlen(FOLDER_PREFIX)) != 0)
		return false;
	name += strlen(FOLDER_PREFIX);
	if (strspn(name, "0123456789abcdef") != DIGEST_DIGITS ||
	    strcmp(name + DIGEST_DIGITS, end) != 0)
		return false;
	if (id)
		snprintf(id, DIGEST_SIZE, DIGEST_PREFIX "%.*s", DIGEST_DIGITS, name);
	return true;
}

bool catalog_is_root(const char *root, char id[DIGEST_SIZE])
{
	size_t tail = strlen(FOLDER_PREFIX "/" CATALOG_ROOT) + DIGEST_DIGITS;
	size_t store = strlen("/" STORE "/");

	if (!root || strlen(root) < store + tail)
		return false;
	root += strlen(root) - tail;
	return strncmp(root - store, "/" STORE "/", store) == 0 &&
	       id_of_folder(root, "/" CATALOG_ROOT, id);
}

const char *catalog_folder(char folder[PATH_MAX], const char *store, const char *id)
{
	char name[sizeof(FOLDER_PREFIX) + DIGEST_DIGITS];

	snprintf(name, sizeof(name), FOLDER_PREFIX "%.*s", DIGEST_DIGITS,
		 id + strnlen(id, strlen(DIGEST_PREFIX)));
	if (id_of_folder(name, "", NULL))
		return catalog_path(folder, store, name);
	*folder = '\0';
	return folder;
}

/* Returns NULL with `error` set. */
static struct json *record_load(const char *path, struct error *error)
{
	if (access(path, F_OK) < 0 && errno == ENOENT) {
		error_raise(error, ERROR_NOT_FOUND, "no such image is stored");
		return NULL;
	}

	struct json *record = json_load(path, error);
	const struct json *version = json_require(record, "version");

	if (version && json_unsigned(version, UINT32_MAX) != CATALOG_VERSION)
		json_fail(version, "this Picket reads version %d", CATALOG_VERSION);
	return record;
}

static int record_failure(const struct error *error)
{
	return error->kind == ERROR_NOT_FOUND ? -ENOENT : -EBADMSG;
}

static void record_begin(struct json_writer *writer, const char *id)
{
	json_writer_init(writer, true);
	json_begin_object(writer, NULL);
	json_put_unsigned(writer, "version", CATALOG_VERSION);
	json_put_string(writer, "id", id);
}

static int record_save(struct json_writer *writer, const char *path)
{
	json_end_object(writer);

	AUTO(free) char *text = json_writer_finish(writer);
	return text ? hostfile_replace_for_good(path, text, S_IRUSR | S_IWUSR) : -ENOMEM;
}

int catalog_load(const char *store, const char *id, struct stored_image *image, struct error *error)
{
	char path[PATH_MAX];

	snprintf(image->id, sizeof(image->id), "%s", id);
	catalog_folder(image->folder, store, id);

	AUTO(json_free)
	struct json *record = record_load(catalog_path(path, image->folder, RECORD), error);
	if (!record)
		return record_failure(error);
	image->size = json_unsigned(json_get(record, "size"), INT64_MAX);
	image->pulled = json_signed(json_get(record, "pulled"), 0, INT64_MAX);
	return json_status(record);
}

int catalog_describe(const char *folder, const char *id, uint64_t size)
{
	char path[PATH_MAX], line[DIGEST_SIZE + 1];
	struct json_writer writer;

	record_begin(&writer, id);
	json_put_unsigned(&writer, "size", size);
	json_put_signed(&writer, "pulled", time(NULL));
	snprintf(line, sizeof(line), "%s\n", id);
	return record_save(&writer, catalog_path(path, folder, RECORD))
		       ?: hostfile_replace(catalog_path(path, folder, CATALOG_ID), line,
					   S_IRUSR | S_IRGRP | S_IROTH);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort(struct strv *list)
{
	if (list->count > 1)
		qsort(list->items, list->count, sizeof(*list->items), compare_texts);
}

int catalog_read_folder(const char *folder, struct strv *names)
{
	DIR *stream = opendir(folder);
	int result = 0;

	if (!stream)
		return errno == ENOENT ? 0 : -errno;
	for (const struct dirent *entry; result == 0 && (entry = readdir(stream));)
		if (entry->d_name[0] != '.')
			result = strv_add(names, entry->d_name);
	closedir(stream);
	return result;
}

int catalog_list(const char *store, const char *digits, struct strv *ids)
{
	struct strv names = { 0 };
	char id[DIGEST_SIZE];
	int result = catalog_read_folder(store, &names);

	for (size_t i = 0; result == 0 && i < names.count; i++)
		if (id_of_folder(names.items[i], "", id) &&
		    strncmp(id + strlen(DIGEST_PREFIX), digits, strlen(digits)) == 0)
			result = strv_add(ids, id);
	strv_fini(&names);
	sort(ids);
	return result;
}

const char *catalog_key(const char *name, char key[CATALOG_KEY_SIZE])
{
	snprintf(key, CATALOG_KEY_SIZE, "%016" PRIx64, hash_stable_bytes(name, strlen(name), 0));
	return key;
}

static const char *name_path(char path[PATH_MAX], const char *store, const char *key)
{
	char names[PATH_MAX];

	return catalog_path(path, catalog_path(names, store, NAMES), key);
}

static void copy_member(char *field, size_t size, const struct json *record, const char *key)
{
	snprintf(field, size, "%s", json_string(json_require(record, key)) ?: "");
}

static int name_read(const char *store, const char *key, struct image_name *found,
		     struct error *error)
{
	char path[PATH_MAX];
	AUTO(json_free) struct json *record = record_load(name_path(path, store, key), error);

	if (!record)
		return record_failure(error);
	copy_member(found->name, sizeof(found->name), record, "name");
	copy_member(found->id, sizeof(found->id), record, "id");
	copy_member(found->stamp, sizeof(found->stamp), record, "stamp");
	return json_status(record);
}

int catalog_name_load(const char *store, const char *name, struct image_name *found,
		      struct error *error)
{
	char key[CATALOG_KEY_SIZE];
	int result = name_read(store, catalog_key(name, key), found, error);

	if (result == 0 && strcmp(found->name, name) != 0)
		return error_raise(error, ERROR_NOT_FOUND, "no such image is stored");
	return result;
}

int catalog_name_save(const char *store, const char *name, const char *id, const char *stamp)
{
	char path[PATH_MAX], key[CATALOG_KEY_SIZE];
	struct json_writer writer;
	int result = hostfile_make_folders(catalog_path(path, store, NAMES), S_IRWXU);

	if (result < 0)
		return result;
	record_begin(&writer, id);
	json_put_string(&writer, "name", name);
	json_put_string(&writer, "stamp", stamp);
	return record_save(&writer, name_path(path, store, catalog_key(name, key)));
}

int catalog_name_remove(const char *store, const char *name)
{
	char path[PATH_MAX], key[CATALOG_KEY_SIZE];

	return unlink(name_path(path, store, catalog_key(name, key))) < 0 && errno != ENOENT
		       ? -errno
		       : 0;
}

/* A file that cannot be read, or that a killed pull has left, names nothing. */
int catalog_names_of(const char *store, const char *id, struct strv *names)
{
	struct strv keys = { 0 };
	struct image_name found;
	char path[PATH_MAX];
	int result = catalog_read_folder(catalog_path(path, store, NAMES), &keys);

	for (size_t i = 0; result == 0 && i < keys.count; i++)
		if (strlen(keys.items[i]) == CATALOG_KEY_SIZE - 1 &&
		    name_read(store, keys.items[i], &found, &(struct error){ 0 }) == 0 &&
		    strcmp(found.id, id) == 0)
			result = strv_add(names, found.name);
	strv_fini(&keys);
	sort(names);
	return result;
}
