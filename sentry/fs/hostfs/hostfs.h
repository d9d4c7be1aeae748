/* hostfs: a granted host directory, or a single granted file, as the guest's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct dentry;
struct shown_name;

/* How a tree is served. All zeroes keeps nothing from guests. */
struct hostfs_rules {
	const struct shown_name *shown; /* the only names that exist, or NULL for all */
	bool public_only; /* what the host keeps from other users is absent */
	bool is_shared; /* the host works in it too, so a file's size and times are never assumed */
	bool plain_files_only; /* see privilege.c */
};

/* What the file systems need of the host. Call it once, before the first of them is made. The
 * sentry's umask must be 0, and /proc/self/fd must be reachable under that name.
 *
 * `store_fd` is a directory of an empty host tmpfs that allows execution and that nobody else
 * sees: tmpfs keeps there the files that are large or mapped. `descriptor_limit` is the sentry's
 * RLIMIT_NOFILE. With `rootless`, files whose owner the sentry's user namespace does not map are
 * shown as root's. */
void hostfs_init(int store_fd, unsigned long descriptor_limit, bool rootless);

/* Without root, shows the files of the user who runs Picket with these ids, and not as root's. Call
 * it before the first tree is made. */
void hostfs_show_caller_as(uint32_t uid, uint32_t gid);

/* The id mapping of an unpacked image, which is read through its notes (store/note.h) and must not
 * be written to. Those of mounts are 0 or odd. */
#define HOSTFS_IMAGE_MAPPING 2

/* Stores the root of a tree, for mount_attach() or overlay_new(). Takes `fd`, which may be O_PATH,
 * even on failure. Trees share their inodes only if they have the same `id_mapping`, since it
 * changes the owners. */
int hostfs_new(int fd, struct hostfs_rules rules, uint32_t id_mapping, struct dentry **root);
