/* Guests' locks on the host's files, as the host sees them.
 *
 * lock.c decides among the guests. Towards the host the sandbox is one owner, which holds the sum
 * of their locks. So the host need know nothing of fork, exec or close, and a lock costs it no
 * descriptor.
 *
 * Record locks are held as OFD locks, since the sentry closes descriptors of a file at any time. A
 * standard stream is the exception: its open file may be another sandbox's too, and outlives the
 * sentry, so its locks must be those of the sentry's process.
 *
 * A file below an overlay has an inode of the overlay's, and so never gets here. Whatever a guest
 * writes to it is private, and its lock would keep the host waiting for nothing. */
#include "vfs/lock.h"

#include <errno.h>
#include <sys/file.h>

#include "vfs/dentry.h"
#include "vfs/file.h"
#include "vfs/lock_state.h"

static bool kept_inside;

void lock_keep_inside(void)
{
	kept_inside = true;
}

/* Leaves it inactive if the host does not share the file. */
static int holder_init(struct host_holder *holder, struct file *file)
{
	bool writable = file->mode & FILE_WRITABLE;

	if (kept_inside)
		return 0;
	if (!file->inode && file->ops->host_fd)
		*holder = (struct host_holder){ true, true, file->ops->host_fd(file), NULL };
	if (!file->inode || !file->inode->sb->ops->hold_for_locks)
		return 0;

	int fd = file->inode->sb->ops->hold_for_locks(file->dentry, writable);

	if (fd >= 0)
		*holder = (struct host_holder){ true, writable, fd, dentry_get(file->dentry) };
	return fd == -EOPNOTSUPP ? 0 : MIN(fd, 0);
}

static void holder_fini_auto(struct host_holder *holder)
{
	if (holder->dentry)
		holder->dentry->inode->sb->ops->release_for_locks(holder->dentry, holder->writable);
	dentry_put(holder->dentry);
	*holder = (struct host_holder){ 0 };
}

static struct flock record_of(short type, int64_t first, int64_t last)
{
	return (struct flock){ .l_type = type,
			       .l_whence = SEEK_SET,
			       .l_start = first,
			       .l_len = last == INT64_MAX ? 0 : last - first + 1 };
}

static int holder_set(const struct host_holder *holder, enum lock_family family,
		      struct flock record)
{
	static const int operations[] = {
		[F_RDLCK] = LOCK_SH, [F_WRLCK] = LOCK_EX, [F_UNLCK] = LOCK_UN
	};
	int result = family == LOCK_FAMILY_FLOCK
			     ? flock(holder->fd, operations[record.l_type] | LOCK_NB)
			     : fcntl(holder->fd, holder->dentry ? F_OFD_SETLK : F_SETLK, &record);

	/* Some network file systems use the other code that POSIX allows. */
	return result == 0 ? 0 : errno == EACCES ? -EAGAIN : -errno;
}

static void holder_clear(const struct host_holder *holder, enum lock_family family, int64_t first,
			 int64_t last)
{
	holder_set(holder, family, record_of(F_UNLCK, first, last));
}

/* A write lock needs a file that is open for writing. Read locks do not exclude each other, so the
 * new holder takes them all before the old one lets go. */
static int holder_make_writable(struct lock_set *set, enum lock_family family, struct file *file)
{
	struct host_holder *old = &set->holders[family];
	AUTO(holder_fini) struct host_holder new = { 0 };
	int result = holder_init(&new, file);

	if (!new.active)
		return result;
	list_for_each(struct lock, lock, &set->locks, link) {
		if (result == 0 && lock_family(lock) == family && lock->type == F_RDLCK)
			result = holder_set(&new, family,
					    record_of(F_RDLCK, lock->first, lock->last));
	}
	if (result == 0) {
		struct host_holder former = *old;

		*old = new;
		new = former;
	}
	holder_clear(&new, family, 0, INT64_MAX);
	return result;
}

static void holder_trim(struct lock_set *set, enum lock_family family)
{
	list_for_each(struct lock, lock, &set->locks, link) {
		if (lock_family(lock) == family)
			return;
	}
	holder_fini_auto(&set->holders[family]);
}

int host_lock_take(struct lock_set *set, struct file *file, const struct lock *request)
{
	enum lock_family family = lock_family(request);
	struct host_holder *holder = &set->holders[family];
	int result = holder->active ? 0 : holder_init(holder, file);

	if (!holder->active)
		return result;
	if (request->type == F_WRLCK && !holder->writable && (file->mode & FILE_WRITABLE))
		result = holder_make_writable(set, family, file);
	if (result == 0)
		result = holder_set(holder, family,
				    record_of(request->type, request->first, request->last));
	if (result < 0)
		holder_trim(set, family);
	return result;
}

void host_lock_drop(struct lock_set *set, const struct lock *range)
{
	enum lock_family family = lock_family(range);
	const struct host_holder *holder = &set->holders[family];
	int64_t from = range->first;

	if (!holder->active)
		return;
	list_for_each(struct lock, lock, &set->locks, link) {
		if (lock_family(lock) != family || lock->last < from || lock->first > range->last)
			continue;
		if (lock->first > from)
			holder_clear(holder, family, from, lock->first - 1);
		if (lock->last >= range->last)
			return;
		from = lock->last + 1;
	}
	holder_clear(holder, family, from, range->last);
	holder_trim(set, family);
}

int host_lock_test(const struct lock_set *set, struct file *file, const struct lock *request,
		   struct flock *answer)
{
	AUTO(holder_fini) struct host_holder passing = { 0 };
	const struct host_holder *holder = set && set->holders[LOCK_FAMILY_RECORD].active
						   ? &set->holders[LOCK_FAMILY_RECORD]
						   : &passing;
	struct flock found = record_of(request->type, request->first, request->last);
	int result = holder->active ? 0 : holder_init(&passing, file);

	if (!holder->active)
		return result;
	if (fcntl(holder->fd, holder->dentry ? F_OFD_GETLK : F_GETLK, &found) < 0)
		return -errno;
	/* As for any process of another pid namespace, unless it is an OFD lock's -1. */
	found.l_pid = MIN(found.l_pid, 0);
	if (found.l_type != F_UNLCK)
		*answer = found;
	return 0;
}
