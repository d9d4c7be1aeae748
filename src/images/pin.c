#include "images/pin.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hostfile.h"
#include "images/catalog.h"
#include "images/draft.h"

#define PIN_FILE "image-id"

/* What cannot be read may still be there. */
static bool holds(const char *link, const char *id)
{
	char path[PATH_MAX], found[DIGEST_SIZE] = "";
	AUTO(close)
	int file = open(catalog_path(path, link, PIN_FILE), O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (file < 0)
		return errno != ENOENT && errno != ENOTDIR;
	return read(file, found, sizeof(found) - 1) < 0 || strcmp(found, id) == 0;
}

/* Removes the links that pin no more, and stores the holder of one that does. */
static bool pins_review(const char *folder, const char *kind, const char *id, char holder[PATH_MAX])
{
	char links[PATH_MAX], link[PATH_MAX];
	struct strv keys = { 0 };
	ssize_t length = 0;

	catalog_read_folder(catalog_path(links, folder, kind), &keys);
	for (size_t i = 0; i < keys.count; i++) {
		if (!holds(catalog_path(link, links, keys.items[i]), id))
			unlink(link);
		else if (length <= 0)
			length = readlink(link, holder, PATH_MAX - 1);
	}
	strv_fini(&keys);
	holder[MAX(length, 0)] = '\0';
	return length > 0;
}

static int mark_holder(const char *folder, const char *id, const char *file)
{
	char own[PATH_MAX], line[DIGEST_SIZE + 1];

	if (link(catalog_path(own, folder, CATALOG_ID), file) == 0)
		return 0;
	snprintf(line, sizeof(line), "%s\n", id);
	return hostfile_replace(file, line, S_IRUSR | S_IRGRP | S_IROTH);
}

static int link_holder(const char *folder, const char *kind, const char *holder)
{
	AUTO(free) char *target = realpath(holder, NULL);
	char links[PATH_MAX], link[PATH_MAX], key[CATALOG_KEY_SIZE];

	if (!target || (mkdir(catalog_path(links, folder, kind), S_IRWXU) < 0 && errno != EEXIST))
		return -errno;
	catalog_path(link, links, catalog_key(target, key));
	return symlink(target, link) < 0 && errno != EEXIST ? -errno : 0;
}

int pin_place(const char *root, const char *kind, const char *holder, struct error *error)
{
	char id[DIGEST_SIZE], folder[PATH_MAX], file[PATH_MAX], other[PATH_MAX];

	catalog_path(file, holder, PIN_FILE);
	if (!catalog_is_root(root, id)) {
		unlink(file);
		return 0;
	}
	snprintf(folder, sizeof(folder), "%s", root);

	AUTO(close) int lock = folder_lock(dirname(folder), true);
	if (lock == -ENOENT)
		return error_raise(error, ERROR_INVALID,
				   "the image %s has been removed; pull it again", id);
	if (lock >= 0) {
		unlink(file);
		pins_review(folder, kind, id, other);
	}

	int result = lock < 0 ? lock : mark_holder(folder, id, file) ?: link_holder(folder, kind, holder);
	return result < 0 ? error_wrap(error, result, "cannot note that %s uses the image %s",
				       holder, id)
			  : 0;
}

int pins_refuse(const char *folder, const char *id, struct error *error)
{
	char path[PATH_MAX];
	struct stat status;

	if (pins_review(folder, PIN_SANDBOX, id, path))
		return error_raise(error, ERROR_WRONG_STATUS,
				   "the sandbox %s uses it; delete that first",
				   strrchr(path, '/') + 1);
	if (pins_review(folder, PIN_SNAPSHOT, id, path))
		return error_raise(error, ERROR_WRONG_STATUS,
				   "the snapshot %s needs it; remove that first", path);
	if (stat(catalog_path(path, folder, CATALOG_ID), &status) == 0 && status.st_nlink > 1)
		return error_raise(
			error, ERROR_WRONG_STATUS,
			"a snapshot or a sandbox that has been moved needs it; find that with: find / -samefile %s",
			path);
	return 0;
}
