/* The image store: the folder `images` in a data root. docs/images.md has its format.
 *
 * An image's folder is named by its id, the digest of its configuration. It appears whole, by a
 * rename (draft.h), and then only its pins change (pin.h). A name is a small file that leads to an
 * id. So reading takes no lock. Here `store` is the absolute path of the store. */
#pragma once

#include <limits.h>

#include "base/json.h"
#include "unpack/protocol.h"

#define CATALOG_ROOT "root"
#define CATALOG_CONFIG "config.json"
#define CATALOG_ID "id"
#define STAMP_SIZE 96

struct stored_image {
	char id[DIGEST_SIZE];
	char folder[PATH_MAX];
	uint64_t size; /* of its files' data */
	int64_t pulled; /* in seconds since 1970 */
};

/* Stores the path of a data root's store. With `makes`, makes it too. */
int catalog_locate(const char *data_root, bool makes, char store[PATH_MAX], struct error *error);

/* Joins two parts of a path. One that is too long is left empty, and so leads nowhere. */
const char *catalog_path(char path[PATH_MAX], const char *folder, const char *name);

/* Whether a root file system's path is that of a stored image, in any store. If so, `id` is set
 * unless it is NULL. The path is all that a config or a snapshot records of its image. */
bool catalog_is_root(const char *root, char id[DIGEST_SIZE]);

/* Where the image with this id is, or would be. */
const char *catalog_folder(char folder[PATH_MAX], const char *store, const char *id);

/* ERROR_NOT_FOUND if there is none. */
int catalog_load(const char *store, const char *id, struct stored_image *image,
		 struct error *error);

/* Writes what catalog_load() reads into a folder that is to become the image's. */
int catalog_describe(const char *folder, const char *id, uint64_t size);

/* Adds the ids that begin with these digits, in order. */
int catalog_list(const char *store, const char *digits, struct strv *ids);

struct image_name {
	char name[2 * PATH_MAX];
	char id[DIGEST_SIZE];
	char stamp[STAMP_SIZE]; /* of the file that it was read from, or empty */
};

/* ERROR_NOT_FOUND if there is none. */
int catalog_name_load(const char *store, const char *name, struct image_name *found,
		      struct error *error);
int catalog_name_save(const char *store, const char *name, const char *id, const char *stamp);
int catalog_name_remove(const char *store, const char *name);

/* Adds the names that lead to an id, in order. */
int catalog_names_of(const char *store, const char *id, struct strv *names);

/* A name's form as that of a file. */
#define CATALOG_KEY_SIZE sizeof("0123456789abcdef")
const char *catalog_key(const char *name, char key[CATALOG_KEY_SIZE]);

/* Adds the names in a folder that do not begin with a dot. One that is missing has none. */
int catalog_read_folder(const char *folder, struct strv *names);
