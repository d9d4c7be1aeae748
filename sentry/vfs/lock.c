/* Advisory locks. A file that has any has a list of them, in order of their start.
 *
 * All three kinds are ranges with an owner: a descriptor table for POSIX locks, an open file for
 * the other two. flock() locks cover the whole file and meet only each other. */
#include "vfs/lock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/sysmacros.h>

#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "vfs/attr.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"

/* How long a chain of waiters is searched for a cycle, as on Linux. */
#define DEADLOCK_STEPS_MAX 10

/* Each change walks the list, so its length bounds how long one call can hold the loop. */
#define LOCKS_PER_FILE_MAX 65536

enum lock_kind {
	LOCK_POSIX,
	LOCK_OFD,
	LOCK_FLOCK,
};

struct lock {
	struct list link;
	enum lock_kind kind;
	const void *owner;
	struct pid *pid;
	short type; /* F_RDLCK or F_WRLCK; or, in a request, F_UNLCK */
	int64_t first, last;
};

struct lock_set {
	struct hash_link link;
	struct inode *inode; /* borrowed from the files that hold or want the locks; may be NULL */
	uint64_t ino;
	struct list locks;
	size_t count;
	struct waitq changed;
	unsigned users; /* calls in progress */
};

/* A POSIX request that waits. */
struct blocked {
	struct list link;
	const struct lock_set *set;
	const struct lock *request;
};

static struct hash sets;
static struct list blocked_requests = LIST_INIT(blocked_requests);

static uint64_t set_hash(const struct file *file)
{
	return hash_number(file->inode ? (uintptr_t)file->inode : file->anon.ino);
}

static struct lock_set *set_find(const struct file *file)
{
	if (sets.count == 0)
		return NULL;
	hash_for_each_match(struct lock_set, set, &sets, link, set_hash(file)) {
		if (set->inode == file->inode && (file->inode || set->ino == file->anon.ino)) {
			set->users++;
			return set;
		}
	}
	return NULL;
}

static struct lock_set *set_get(const struct file *file)
{
	struct lock_set *set = set_find(file);

	if (set || !(set = charged_alloc(sizeof(*set))))
		return set;
	set->inode = file->inode;
	set->ino = file->inode ? file->inode->attr.ino : file->anon.ino;
	set->users = 1;
	list_init(&set->locks);
	waitq_init(&set->changed);
	hash_add(&sets, &set->link, set_hash(file));
	return set;
}

static void set_put(struct lock_set *set)
{
	if (--set->users > 0 || set->count > 0)
		return;
	hash_remove(&sets, &set->link);
	charged_free(set);
}
DEFINE_AUTO(struct lock_set *, set_put)

static bool same_family(const struct lock *a, const struct lock *b)
{
	return (a->kind == LOCK_FLOCK) == (b->kind == LOCK_FLOCK);
}

static bool same_owner(const struct lock *a, const struct lock *b)
{
	return a->owner == b->owner && same_family(a, b);
}

static bool overlap(const struct lock *a, const struct lock *b)
{
	return a->first <= b->last && b->first <= a->last;
}

static bool overlap_or_touch(const struct lock *a, const struct lock *b)
{
	return a->first - 1 <= b->last && b->first - 1 <= a->last;
}

static const struct lock *find_conflict(const struct lock_set *set, const struct lock *request)
{
	if (request->type == F_UNLCK)
		return NULL;
	list_for_each(struct lock, lock, &set->locks, link) {
		if (same_family(lock, request) && lock->owner != request->owner &&
		    overlap(lock, request) && (lock->type == F_WRLCK || request->type == F_WRLCK))
			return lock;
	}
	return NULL;
}

static void insert(struct lock_set *set, struct lock *lock)
{
	struct list *before = set->locks.prev;

	while (before != &set->locks &&
	       container_of(before, struct lock, link)->first > lock->first)
		before = before->prev;
	list_prepend(before, &lock->link);
}

static void place(struct lock_set *set, struct lock *room, const struct lock *model)
{
	*room = *model;
	pid_get(room->pid);
	insert(set, room);
	set->count++;
}

static void discard(struct lock_set *set, struct lock *lock)
{
	list_remove(&lock->link);
	set->count--;
	pid_put(lock->pid);
	charged_free(lock);
}

/* The owner's lock that the request would cut in two. */
static struct lock *find_split(const struct lock_set *set, const struct lock *request)
{
	list_for_each(struct lock, lock, &set->locks, link) {
		if (same_owner(lock, request) && lock->type != request->type &&
		    lock->first < request->first && lock->last > request->last)
			return lock;
	}
	return NULL;
}

/* Takes the range out of the owner's locks of other types, and widens it by those of its own. */
static void clear_range(struct lock_set *set, struct lock *range)
{
	const struct lock asked = *range;

	list_for_each_safe(struct lock, lock, &set->locks, link) {
		if (!same_owner(lock, &asked))
			continue;
		if (lock->type == asked.type && overlap_or_touch(lock, &asked)) {
			range->first = MIN(range->first, lock->first);
			range->last = MAX(range->last, lock->last);
			discard(set, lock);
		} else if (!overlap(lock, &asked)) {
			continue;
		} else if (lock->first < asked.first) {
			lock->last = asked.first - 1;
		} else if (lock->last > asked.last) {
			lock->first = asked.last + 1;
			list_remove(&lock->link);
			insert(set, lock);
		} else {
			discard(set, lock);
		}
	}
}

/* Grants a request that conflicts with nothing. Unlocking a whole file cannot fail. */
static int apply(struct lock_set *set, const struct lock *request)
{
	struct lock *split = find_split(set, request);
	bool adds = request->type != F_UNLCK;
	AUTO(charged_free) struct lock *tail = split ? charged_alloc(sizeof(*tail)) : NULL;
	AUTO(charged_free) struct lock *added = adds ? charged_alloc(sizeof(*added)) : NULL;
	struct lock range = *request;

	if ((split && !tail) || (adds && !added) ||
	    ((split || adds) && set->count >= LOCKS_PER_FILE_MAX))
		return -ENOLCK;
	if (split) {
		struct lock rest = *split;

		rest.first = request->last + 1;
		place(set, TAKE(tail), &rest);
	}
	clear_range(set, &range);
	if (adds)
		place(set, TAKE(added), &range);
	waitq_wake(&set->changed, WAIT_ANY);
	return 0;
}

/* The lock that keeps the owner of `held` waiting, or NULL. */
static const struct lock *find_awaited(const struct lock *held)
{
	list_for_each(struct blocked, blocked, &blocked_requests, link) {
		if (blocked->request->owner == held->owner)
			return find_conflict(blocked->set, blocked->request);
	}
	return NULL;
}

static bool would_deadlock(const struct lock *request, const struct lock *conflict)
{
	for (unsigned steps = 0; conflict && steps <= DEADLOCK_STEPS_MAX; steps++) {
		if (conflict->owner == request->owner)
			return true;
		conflict = find_awaited(conflict);
	}
	return false;
}

static int acquire(struct task *task, struct lock_set *set, const struct lock *request, bool waits)
{
	struct blocked blocked = { .set = set, .request = request };

	for (const struct lock *conflict; (conflict = find_conflict(set, request));) {
		if (!waits)
			return -EAGAIN;
		if (request->kind == LOCK_POSIX) {
			if (would_deadlock(request, conflict))
				return -EDEADLK;
			list_append(&blocked_requests, &blocked.link);
		}

		int result = task_wait(task, &set->changed, WAIT_ANY, NO_DEADLINE);
		list_remove(&blocked.link);
		if (result < 0)
			return result;
	}
	return apply(set, request);
}

static void release_all(const struct file *file, enum lock_kind kind, const void *owner)
{
	AUTO(set_put) struct lock_set *set = set_find(file);

	if (set)
		apply(set,
		      &(struct lock){
			      .kind = kind, .owner = owner, .type = F_UNLCK, .last = INT64_MAX });
}

void lock_descriptor_closed(struct file *file, const struct fdtable *table)
{
	if (!(file->flags & O_PATH))
		release_all(file, LOCK_POSIX, table);
}

void lock_file_released(struct file *file)
{
	release_all(file, LOCK_OFD, file);
	release_all(file, LOCK_FLOCK, file);
}

int lock_flock(struct task *task, struct file *file, int operation)
{
	int wanted = operation & ~LOCK_NB;
	struct lock request = { .kind = LOCK_FLOCK,
				.owner = file,
				.pid = task->process->pid,
				.type = wanted == LOCK_SH ? F_RDLCK : F_WRLCK,
				.last = INT64_MAX };

	if (wanted != LOCK_SH && wanted != LOCK_EX && wanted != LOCK_UN)
		return -EINVAL;
	if (wanted != LOCK_UN && !(file->mode & (FILE_READABLE | FILE_WRITABLE)))
		return -EBADF;

	/* A conversion gives up the old lock first, so that two holders cannot wait for each other.
	 */
	release_all(file, LOCK_FLOCK, file);
	if (wanted == LOCK_UN)
		return 0;

	AUTO(set_put) struct lock_set *set = set_get(file);
	return set ? acquire(task, set, &request, !(operation & LOCK_NB)) : -ENOLCK;
}

static int64_t range_origin(struct file *file, int whence)
{
	struct inode_attr attr;

	if (whence == SEEK_SET)
		return 0;
	if (whence == SEEK_CUR)
		return file->pos;
	if (whence != SEEK_END)
		return -EINVAL;

	int result = file_stat(file, &attr);
	return result < 0 ? result : attr.size;
}

static int read_range(struct lock *request, struct file *file, const struct flock *given)
{
	int64_t start = range_origin(file, given->l_whence);

	if (start < 0)
		return (int)start;
	if (__builtin_add_overflow(start, given->l_start, &start))
		return -EOVERFLOW;
	if (start < 0 || (given->l_len < 0 && start + given->l_len < 0))
		return -EINVAL;

	request->first = given->l_len < 0 ? start + given->l_len : start;
	request->last = given->l_len < 0 ? start - 1 : INT64_MAX;
	if (given->l_len > 0 && __builtin_add_overflow(start, given->l_len - 1, &request->last))
		return -EOVERFLOW;
	request->type = given->l_type;
	if (given->l_type != F_RDLCK && given->l_type != F_WRLCK && given->l_type != F_UNLCK)
		return -EINVAL;
	return request->kind == LOCK_OFD && given->l_pid != 0 ? -EINVAL : 0;
}

static pid_t shown_pid(const struct lock *lock, const struct task *viewer)
{
	return lock->kind == LOCK_OFD ? -1 : pid_number(lock->pid, viewer);
}

static int test_lock(struct task *task, struct file *file, const struct lock *request,
		     struct flock *answer)
{
	AUTO(set_put) struct lock_set *set = set_find(file);
	const struct lock *conflict = set ? find_conflict(set, request) : NULL;

	if (request->type == F_UNLCK)
		return -EINVAL;
	answer->l_type = F_UNLCK;
	if (conflict) {
		answer->l_type = conflict->type;
		answer->l_whence = SEEK_SET;
		answer->l_start = conflict->first;
		answer->l_len =
			conflict->last == INT64_MAX ? 0 : conflict->last - conflict->first + 1;
		answer->l_pid = shown_pid(conflict, task);
	}
	return 0;
}

static int set_lock(struct task *task, int fd, struct file *file, const struct lock *request,
		    bool waits)
{
	if ((request->type == F_RDLCK && !(file->mode & FILE_READABLE)) ||
	    (request->type == F_WRLCK && !(file->mode & FILE_WRITABLE)))
		return -EBADF;

	AUTO(set_put) struct lock_set *set = set_get(file);
	int result = set ? acquire(task, set, request, waits) : -ENOLCK;

	/* Had another thread closed the descriptor meanwhile, nothing would ever drop the lock. */
	if (result == 0 && request->kind == LOCK_POSIX && fdtable_peek(task->fds, fd) != file) {
		release_all(file, LOCK_POSIX, request->owner);
		return -EBADF;
	}
	return result;
}

long lock_fcntl(struct task *task, int fd, struct file *file, int command, uint64_t arg)
{
	bool is_ofd = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
	struct lock request = { .kind = is_ofd ? LOCK_OFD : LOCK_POSIX,
				.owner = is_ofd ? (const void *)file : task->fds,
				.pid = task->process->pid };
	struct flock given;

	int result = copy_from_guest(task, &given, uaddr(arg), sizeof(given));
	if (result == 0)
		result = read_range(&request, file, &given);
	if (result < 0)
		return result;
	if (command != F_GETLK && command != F_OFD_GETLK)
		return set_lock(task, fd, file, &request,
				command == F_SETLKW || command == F_OFD_SETLKW);

	result = test_lock(task, file, &request, &given);
	return result < 0 ? result : copy_to_guest(task, uaddr(arg), &given, sizeof(given));
}

static void show_lock(struct buffer *out, const struct lock_set *set, const struct lock *lock,
		      const struct task *viewer)
{
	static const char *const kinds[] = {
		[LOCK_POSIX] = "POSIX ", [LOCK_OFD] = "OFDLCK", [LOCK_FLOCK] = "FLOCK "
	};
	dev_t dev = set->inode ? set->inode->attr.dev : 0;

	buffer_printf(out, "%s ADVISORY  %s %d %02x:%02x:%" PRIu64 " %" PRId64 " ",
		      kinds[lock->kind], lock->type == F_WRLCK ? "WRITE" : "READ",
		      shown_pid(lock, viewer), major(dev), minor(dev), set->ino, lock->first);
	if (lock->last == INT64_MAX)
		buffer_add_text(out, "EOF\n");
	else
		buffer_printf(out, "%" PRId64 "\n", lock->last);
}

int lock_show_all(struct task *viewer, struct buffer *out)
{
	unsigned number = 0;

	hash_for_each(struct lock_set, set, &sets, link) {
		list_for_each(struct lock, lock, &set->locks, link) {
			if (pid_number(lock->pid, viewer) == 0)
				continue;
			buffer_printf(out, "%u: ", ++number);
			show_lock(out, set, lock, viewer);
		}
	}
	return out->failed ? -ENOMEM : 0;
}

static bool is_saved_with(const struct lock *lock, const struct file *file,
			  const struct snapshot *snapshot)
{
	if (lock->kind != LOCK_POSIX)
		return lock->owner == file;
	return lock->pid && lock->pid->space == snapshot_container(snapshot)->pids;
}

static void visit_lock(struct snapshot *snapshot, struct lock *lock, struct fdtable **table)
{
	SNAPSHOT_FIELD(snapshot, "lock.kind", lock->kind);
	SNAPSHOT_FIELD(snapshot, "lock.type", lock->type);
	SNAPSHOT_FIELD(snapshot, "lock.first", lock->first);
	SNAPSHOT_FIELD(snapshot, "lock.last", lock->last);
	snapshot_pid(snapshot, &lock->pid);
	snapshot_fdtable(snapshot, table);
	snapshot_check(snapshot,
		       lock->kind <= LOCK_FLOCK && (lock->kind == LOCK_POSIX) == (*table != NULL) &&
			       (lock->type == F_RDLCK || lock->type == F_WRLCK) &&
			       lock->first >= 0 && lock->first <= lock->last,
		       "a lock");
}

/* A POSIX lock comes once with each open file of its inode; taking it again changes nothing. */
static void load_lock(struct snapshot *snapshot, struct file *file)
{
	AUTO(set_put) struct lock_set *set = set_get(file);
	struct fdtable *table = NULL;
	struct lock lock = { 0 };

	visit_lock(snapshot, &lock, &table);
	lock.owner = table ? (const void *)table : file;
	if (snapshot_check_memory(snapshot, set))
		snapshot_check(snapshot, !find_conflict(set, &lock) && apply(set, &lock) == 0,
			       "locks conflict");
	pid_put(lock.pid);
	fdtable_put(table);
}

void lock_snapshot(struct snapshot *snapshot, struct file *file)
{
	AUTO(set_put) struct lock_set *set = snapshot_is_loading(snapshot) ? NULL : set_find(file);
	size_t count = 0;

	if (!set) {
		for (count = snapshot_count(snapshot, 0, LOCKS_PER_FILE_MAX); count > 0; count--)
			load_lock(snapshot, file);
		return;
	}
	list_for_each(struct lock, lock, &set->locks, link)
		count += is_saved_with(lock, file, snapshot);
	snapshot_count(snapshot, count, LOCKS_PER_FILE_MAX);
	list_for_each(struct lock, lock, &set->locks, link) {
		struct fdtable *table = lock->kind == LOCK_POSIX ? (void *)lock->owner : NULL;

		if (is_saved_with(lock, file, snapshot))
			visit_lock(snapshot, lock, &table);
	}
}
