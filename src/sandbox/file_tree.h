/* Looking at a container's files and folders, and making and removing folders, through a servant.
 *
 * Paths are absolute, and the guest's. Each function returns 0 or the negative errno of a file
 * call. What they tell is a guest's word, and may be out of date at once. */
#pragma once

#include "sandbox/files.h"

#include <limits.h>
#include <sys/stat.h>

/* How deep a walk goes below the folder that it is given. */
#define FILE_TREE_DEPTH_MAX 512

/* Adds the flags that keep a FIFO or a terminal from making it wait. Returns the servant's
 * descriptor. */
long servant_open(struct sandbox_files *files, int folder, const char *path, int flags,
		  mode_t mode);
void servant_close(struct sandbox_files *files, long fd);

int servant_stat(struct sandbox_files *files, const char *path, int flags, struct stat *status);

/* Stores the path to which a link leads in the end; or its own text, if that is nowhere. */
int servant_resolve(struct sandbox_files *files, const char *path, char target[PATH_MAX]);

/* The names in a folder, without "." and "..". */
struct file_names {
	struct buffer bytes;
	char **items; /* in the order of strcmp() */
	size_t count;
};

/* Fills the zeroed `names`. -E2BIG if they come to more than `limit` bytes, which is not 0. */
int servant_list(struct sandbox_files *files, const char *path, size_t limit,
		 struct file_names *names);
void file_names_fini(struct file_names *names);

static inline void file_names_fini_auto(struct file_names *names)
{
	file_names_fini(names);
}

/* What servant_list() knew of a name's type: DT_DIR and so on, or DT_UNKNOWN. */
static inline unsigned char file_name_type(const char *name)
{
	return name[-1];
}

/* Makes the folders that lead to `path`, where they are missing. */
int servant_make_parents(struct sandbox_files *files, const char *path);

/* Removes it with all that it holds, and follows no link. A missing one is no failure. */
int servant_remove(struct sandbox_files *files, const char *path);
