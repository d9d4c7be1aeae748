/* Small host files, read and written whole. An int result is 0 or a negative errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/*
 * Reads to the end, into a terminated buffer for the caller to free. `size` may be NULL.
 * Past `limit` bytes the answer is -EFBIG.
 */
int hostfile_read_fd(int fd, size_t limit, char **text, size_t *size);
int hostfile_read(const char *path, size_t limit, char **text, size_t *size);

/* Creates or replaces a file so that no reader sees a part of it. */
int hostfile_replace(const char *path, const char *text, mode_t mode);

/* The same, and returns once it would outlast a power cut. */
int hostfile_replace_for_good(const char *path, const char *text, mode_t mode);

/* Makes the name outlast a power cut. */
int hostfile_sync_parent(const char *path);

/* Follows no link and enters no mount. One that is gone already is no error. */
int hostfile_remove_tree(const char *path);

/* Whether the caller is root, and /run is root's. Root inside a user namespace is not. */
bool hostfile_is_host_root(void);

/* Makes a folder and its missing parents. */
int hostfile_make_folders(const char *path, mode_t mode);
