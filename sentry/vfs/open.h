/* From a name to an open file. Each function stores a new reference. */
#pragma once

#include <sys/types.h>

#include "vfs/path.h"

struct file;
struct task;

/* The flags that mean anything beside O_PATH. */
#define O_PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* Bits of file->mode, above enum file_mode, that only this part of the VFS sets. */
enum open_mode {
	FILE_OPENED = 1 << 16, /* by name, and not just O_PATH */
	FILE_EXECUTING = 1 << 17, /* counts among the inode's executors */
	FILE_CREATED = 1 << 18, /* by the open that made this file */
};

struct open_request {
	unsigned flags; /* O_* */
	mode_t mode; /* of a new file, before the umask */
	unsigned lookup; /* LOOKUP_NO_XDEV and the other RESOLVE_* flags */
};

/* open(2). May suspend, for a FIFO or a device. */
SUSPENDS int path_open_at(struct task *task, int dirfd, const char *name,
			  const struct open_request *request, struct file **opened);

/* Opens what has been looked up, with the same checks. May suspend likewise. */
SUSPENDS int path_open(struct task *task, const struct path *path, unsigned flags,
		       struct file **opened);

/* Opens a program or its interpreter for reading: a regular file that the task may execute, on a
 * mount that allows it, that no rule denies and nobody is writing. `lookup` takes LOOKUP_FOLLOW and
 * LOOKUP_EMPTY. Opening it for writing gives ETXTBSY for as long as this file lives. Its mode and
 * owner are in file->inode->attr; see file->mount->flags for MOUNT_NOSUID, xattr_get_raw() for its
 * capabilities, and file_mmap() for a read-only host descriptor. */
int path_open_exec(struct task *task, int dirfd, const char *name, unsigned lookup,
		   struct file **opened);

/* These open with no check at all, for the sentry's own use. The first takes no FIFO or device, and
 * its `task` may be NULL. */
int path_open_plain(struct task *task, const struct path *path, unsigned flags,
		    struct file **opened);
SUSPENDS int path_open_unchecked(struct task *task, const struct path *path, unsigned flags,
				 struct file **opened);

/* Gives a file that a snapshot is loading its place, as if it had been opened there. */
void file_attach_path(struct file *file, const struct path *path);

/* Called by file_put() for every file: drops its locks, and its mount, dentry and inode. */
void vfs_file_release(struct file *file);
