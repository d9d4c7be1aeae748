/* What lock.c and host_lock.c share. */
#pragma once

#include <fcntl.h>

#include "base/hash.h"
#include "base/waitq.h"

struct file;

enum lock_kind {
	LOCK_POSIX,
	LOCK_OFD,
	LOCK_FLOCK,
};

/* Locks meet only those of their own family. */
enum lock_family {
	LOCK_FAMILY_RECORD,
	LOCK_FAMILY_FLOCK,
	LOCK_FAMILIES,
};

struct lock {
	struct list link;
	enum lock_kind kind;
	const void *owner;
	struct pid *pid;
	short type; /* F_RDLCK or F_WRLCK; or, in a request, F_UNLCK */
	int64_t first, last;
};

/* The host's open file through which the sentry holds a family's locks. */
struct host_holder {
	bool active;
	bool writable;
	int fd; /* borrowed from `dentry`, or else from a standard stream */
	struct dentry *dentry;
};

struct lock_set {
	struct hash_link link;
	struct inode *inode; /* borrowed from the files that hold or want the locks; may be NULL */
	uint64_t ino;
	struct list locks; /* in order of their start */
	size_t count;
	struct host_holder holders[LOCK_FAMILIES];
	struct waitq changed;
	unsigned users; /* calls in progress */
};

static inline enum lock_family lock_family(const struct lock *lock)
{
	return lock->kind == LOCK_FLOCK ? LOCK_FAMILY_FLOCK : LOCK_FAMILY_RECORD;
}

/* host_lock.c. Each does nothing for a file that is the sandbox's alone. */

/* Takes on the host a lock that no guest is in the way of. -EAGAIN if someone outside is. */
int host_lock_take(struct lock_set *set, struct file *file, const struct lock *request);

/* Locks have left the set: gives up what no other covers of this range. */
void host_lock_drop(struct lock_set *set, const struct lock *range);

/* As F_GETLK, for the record locks of those outside. `set` may be NULL. Leaves `answer` alone if
 * none is in the way. */
int host_lock_test(const struct lock_set *set, struct file *file, const struct lock *request,
		   struct flock *answer);
