/* Advisory locks. A file that has any has a list of them, in order of their start.
 *
 * All three kinds are ranges with an owner: a descriptor table for POSIX locks, an open file for
 * the other two. flock() locks cover the whole file and meet only each other.
 * host_lock.c makes them hold against those outside the sandbox. */
#include "vfs/lock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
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
#include "vfs/lock_state.h"
#include "vfs/mount.h"

/* How long a chain of waiters is searched for a cycle, as on Linux. */
#define DEADLOCK_STEPS_MAX 10

/* Each change walks the list, so its length bounds how long one call can hold the loop. */
#define LOCKS_PER_FILE_MAX 65536

/* The host tells of a lock that has come free only by ending a blocked call, which would take a
 * thread for each waiter and could not be interrupted. So a waiter asks again, after a fraction of
 * the time that it has waited. */
#define RETRY_FRACTION 16
#define RETRY_MIN (100 * NS_PER_US)
#define RETRY_MAX (100 * NS_PER_MS)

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

bool lock_file_has_any(const struct file *file)
{
	AUTO(set_put) struct lock_set *set = set_find(file);

	return set != NULL;
}

static bool same_family(const struct lock *a, const struct lock *b)
{
	return lock_family(a) == lock_family(b);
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

/* Takes the range out of the owner's locks of other types, and widens it by those of its own.
 * Returns whether any of the former has lost something. */
static bool clear_range(struct lock_set *set, struct lock *range)
{
	const struct lock asked = *range;
	bool cleared = false;

	list_for_each_safe(struct lock, lock, &set->locks, link) {
		if (!same_owner(lock, &asked))
			continue;
		if (lock->type == asked.type && overlap_or_touch(lock, &asked)) {
			range->first = MIN(range->first, lock->first);
			range->last = MAX(range->last, lock->last);
			discard(set, lock);
			continue;
		}
		if (!overlap(lock, &asked))
			continue;
		cleared = true;
		if (lock->first < asked.first) {
			lock->last = asked.first - 1;
		} else if (lock->last > asked.last) {
			lock->first = asked.last + 1;
			list_remove(&lock->link);
			insert(set, lock);
		} else {
			discard(set, lock);
		}
	}
	return cleared;
}

/* Grants a request that no guest is in the way of, or gives -EAGAIN if someone outside is. Without
 * `file`, the host is not asked for the lock. Unlocking a whole file cannot fail. */
static int apply(struct lock_set *set, struct file *file, const struct lock *request)
{
	struct lock *split = find_split(set, request);
	bool adds = request->type != F_UNLCK;
	AUTO(charged_free) struct lock *tail = split ? charged_alloc(sizeof(*tail)) : NULL;
	AUTO(charged_free) struct lock *added = adds ? charged_alloc(sizeof(*added)) : NULL;
	struct lock range = *request;

	if ((split && !tail) || (adds && !added) ||
	    ((split || adds) && set->count >= LOCKS_PER_FILE_MAX))
		return -ENOLCK;

	int result = adds && file ? host_lock_take(set, file, request) : 0;

	if (result < 0)
		return result;
	if (split) {
		struct lock rest = *split;

		rest.first = request->last + 1;
		place(set, TAKE(tail), &rest);
	}

	bool cleared = clear_range(set, &range);

	if (adds)
		place(set, TAKE(added), &range);
	else if (cleared)
		host_lock_drop(set, request);
	if (cleared)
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

static void release_all(const struct file *file, enum lock_kind kind, const void *owner)
{
	AUTO(set_put) struct lock_set *set = set_find(file);

	if (set)
		apply(set, NULL,
		      &(struct lock){
			      .kind = kind, .owner = owner, .type = F_UNLCK, .last = INT64_MAX });
}

/* All who have waited long ask at the same moments, and so share one wake-up of the sentry. */
static int64_t next_retry(int64_t since)
{
	int64_t now = clock_now();
	int64_t rest = MAX((now - since) / RETRY_FRACTION, RETRY_MIN);

	return rest < RETRY_MAX ? now + rest : now - now % RETRY_MAX + RETRY_MAX;
}

static int await_change(struct task *task, struct lock_set *set, const struct lock *request,
			int64_t deadline)
{
	struct blocked blocked = { .set = set, .request = request };

	if (request->kind == LOCK_POSIX)
		list_append(&blocked_requests, &blocked.link);

	int result = task_wait(task, &set->changed, WAIT_ANY, deadline);

	list_remove(&blocked.link);
	return result == -ETIMEDOUT ? 0 : result;
}

static int acquire(struct task *task, struct file *file, const struct lock *request, bool waits)
{
	AUTO(set_put) struct lock_set *set = set_get(file);
	int64_t since = waits ? clock_now() : 0;
	int result = set ? 0 : -ENOLCK;

	while (result == 0) {
		const struct lock *conflict = find_conflict(set, request);

		result = conflict ? -EAGAIN : apply(set, file, request);
		if (result != -EAGAIN)
			break;
		/* A conversion that cannot be made at once gives up the old lock, so that two
		 * holders cannot wait for each other. */
		if (request->kind == LOCK_FLOCK)
			release_all(file, LOCK_FLOCK, file);
		if (!waits)
			break;
		if (request->kind == LOCK_POSIX && would_deadlock(request, conflict))
			return -EDEADLK;
		result = await_change(task, set, request,
				      conflict ? NO_DEADLINE : next_retry(since));
	}
	return result;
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
	if (wanted != LOCK_UN)
		return acquire(task, file, &request, !(operation & LOCK_NB));
	release_all(file, LOCK_FLOCK, file);
	return 0;
}

static int64_t range_origin(struct file *file, int whence)
{
	struct inode_attr attr;

	if (whence == SEEK_SET)
		return 0;
	/* The offset of a standard stream is the host's. */
	if (whence == SEEK_CUR)
		return !file->inode && file->ops->host_fd ? file_seek(file, 0, SEEK_CUR)
							  : file->pos;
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
	if (!conflict)
		return host_lock_test(set, file, request, answer);
	answer->l_type = conflict->type;
	answer->l_whence = SEEK_SET;
	answer->l_start = conflict->first;
	answer->l_len = conflict->last == INT64_MAX ? 0 : conflict->last - conflict->first + 1;
	answer->l_pid = shown_pid(conflict, task);
	return 0;
}

static bool file_may_take(const struct file *file, const struct lock *lock)
{
	return lock->kind == LOCK_FLOCK || lock->type == F_UNLCK ||
	       (file->mode & (lock->type == F_RDLCK ? FILE_READABLE : FILE_WRITABLE));
}

static int set_lock(struct task *task, int fd, struct file *file, const struct lock *request,
		    bool waits)
{
	if (!file_may_take(file, request))
		return -EBADF;

	int result = acquire(task, file, request, waits);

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
		snapshot_check(snapshot, !find_conflict(set, &lock) && apply(set, NULL, &lock) == 0,
			       "locks conflict");
	pid_put(lock.pid);
	fdtable_put(table);
}

static void fail_to_retake(struct snapshot *snapshot, const struct file *file, int code)
{
	struct path root = mount_table_root(snapshot_container(snapshot)->mounts);
	char name[PATH_MAX];

	if (path_format(&(struct path){ file->mount, file->dentry }, &root, name, sizeof(name)) < 0)
		name[0] = '\0';
	snapshot_fail(snapshot, code, "cannot lock \"%s\" again: %s", name,
		      code == -EAGAIN ? "the host or another sandbox has a lock on it"
				      : strerror(-code));
}

/* A POSIX lock that this file could not have taken is left to the one that did. */
static void retake_on_host(struct snapshot *snapshot, void *object)
{
	struct file *file = object;
	AUTO(set_put) struct lock_set *set = set_find(file);
	int result = 0;

	if (!set)
		return;
	list_for_each(struct lock, lock, &set->locks, link) {
		if (result == 0 && (lock->kind == LOCK_POSIX || lock->owner == file) &&
		    file_may_take(file, lock))
			result = host_lock_take(set, file, lock);
	}
	if (result < 0)
		fail_to_retake(snapshot, file, result);
}

void lock_snapshot(struct snapshot *snapshot, struct file *file)
{
	AUTO(set_put) struct lock_set *set = snapshot_is_loading(snapshot) ? NULL : set_find(file);
	size_t count = 0;

	if (!set) {
		count = snapshot_count(snapshot, 0, LOCKS_PER_FILE_MAX);
		if (count > 0)
			snapshot_later(snapshot, SNAPSHOT_CONNECT, retake_on_host, file);
		for (; count > 0; count--)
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
