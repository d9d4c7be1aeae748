/* An epoll set keeps an entry for each (file, descriptor number) that it watches, and a list of
 * candidates: the entries whose file has announced a change. A candidate is asked again before it
 * is reported, so a needless wake-up is harmless and waiting costs nothing for idle entries.
 *
 * An entry does not keep its file open; it goes when the file does. Sets may watch sets, without
 * cycles and to a bounded depth, which bounds every recursion here. */
#include "fs/event/epoll.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/suspend.h"
#include "kernel/charge.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "vfs/file_snapshot.h"
#include "vfs/readiness.h"

#define NESTING_MAX 4 /* links in a chain of sets */
#define BATCH_MAX 1024 /* events for one call; the rest wait for the next */
#define MODE_BITS (EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE | EPOLLWAKEUP)
#define EXCLUSIVE_BITS (EPOLLIN | EPOLLOUT | POLL_ALWAYS | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE)

enum direction {
	INWARD, /* to the sets that a set watches */
	OUTWARD, /* to those that watch it */
};

struct epoll {
	struct file *file;
	struct hash entries;
	struct list candidates;
	struct list inner_sets; /* the entries whose file is a set */
	struct waitq changed;

	/* Remembered during one check of nesting, so that it visits each set once. */
	uint64_t check;
	int depth;
};

struct epoll_entry {
	struct epoll *set;
	struct file *file;
	int fd;
	struct epoll_event event;
	struct hash_link link;
	struct list candidate;
	struct list inner_link;
	struct file_dependent dependent;
	struct readiness readiness;
};

static const struct file_ops epoll_ops;

static struct epoll *epoll_of(const struct file *file)
{
	return file->ops == &epoll_ops ? file->private : NULL;
}

static uint64_t entry_hash(int fd)
{
	return hash_number((unsigned)fd);
}

static struct epoll_entry *entry_find(const struct epoll *set, const struct file *file, int fd)
{
	hash_for_each_match(struct epoll_entry, entry, &set->entries, link, entry_hash(fd))
		if (entry->file == file && entry->fd == fd)
			return entry;
	return NULL;
}

static void entry_free(struct epoll_entry *entry)
{
	readiness_stop(&entry->readiness);
	hash_remove(&entry->set->entries, &entry->link);
	list_remove(&entry->candidate);
	list_remove(&entry->inner_link);
	list_remove(&entry->dependent.link);
	charged_free(entry);
}

static void file_closed(struct file_dependent *dependent)
{
	entry_free(container_of(dependent, struct epoll_entry, dependent));
}

static void nominate(struct epoll_entry *entry)
{
	bool known = list_is_linked(&entry->candidate);

	if (!known)
		list_append(&entry->set->candidates, &entry->candidate);
	/* Old news from an inner set stops here, or a lattice of sets would multiply it. */
	if (!known || !epoll_of(entry->file))
		waitq_wake(&entry->set->changed, POLL_READABLE);
}

/* Returns NULL for a dependent of another kind. */
static struct epoll_entry *entry_of(struct file_dependent *dependent)
{
	return dependent->closed == file_closed
		       ? container_of(dependent, struct epoll_entry, dependent)
		       : NULL;
}

static bool wants_exclusively(const struct epoll_entry *entry, uint32_t events)
{
	return entry && (entry->event.events & EPOLLEXCLUSIVE) &&
	       (entry->readiness.events & events);
}

/* Every exclusive entry of the file hears the news, and the first acts for them all: it nominates
 * them in turn until one has a waiter to wake. */
static void share_out(struct epoll_entry *hearer, uint32_t events)
{
	bool is_first = true;

	list_for_each(struct file_dependent, dependent, &hearer->file->dependents, link) {
		struct epoll_entry *entry = entry_of(dependent);

		if (!wants_exclusively(entry, events))
			continue;
		if (is_first && entry != hearer)
			return;
		is_first = false;

		bool wakes = !list_is_linked(&entry->candidate) &&
			     !list_is_empty(&entry->set->changed.waiters);

		nominate(entry);
		if (wakes)
			return;
	}
}

static void file_changed(struct readiness *readiness, uint32_t events)
{
	struct epoll_entry *entry = container_of(readiness, struct epoll_entry, readiness);

	if (wants_exclusively(entry, events) && !(events & POLL_ALWAYS))
		share_out(entry, events);
	else
		nominate(entry);
}

static void entry_arm(struct epoll_entry *entry, struct epoll_event event)
{
	event.events = (event.events & ~EPOLLWAKEUP) | POLL_ALWAYS;
	entry->event = event;

	uint32_t wanted = event.events & ~MODE_BITS;

	if (readiness_start(&entry->readiness, entry->file, wanted, file_changed) & wanted)
		nominate(entry);
}

/* Returns the events to report, and drops the candidate if there are none. */
static uint32_t entry_confirm(struct epoll_entry *entry)
{
	uint32_t events = file_poll(entry->file, NULL) & entry->event.events & ~MODE_BITS;

	if (!events)
		list_remove(&entry->candidate);
	return events;
}

/* A level-triggered entry goes to the back, so that every ready one gets its turn. */
static void entry_reported(struct epoll_entry *entry)
{
	list_remove(&entry->candidate);
	if (entry->event.events & EPOLLONESHOT) {
		entry->event.events &= MODE_BITS;
		readiness_stop(&entry->readiness);
	} else if (!(entry->event.events & EPOLLET)) {
		list_append(&entry->set->candidates, &entry->candidate);
	}
}

/* The longest chain of sets from this one. Reaching `forbidden` counts as too long. */
// NOLINTNEXTLINE(misc-no-recursion): at most NESTING_MAX deep
static int chain_length(struct epoll *set, enum direction direction, const struct epoll *forbidden,
			uint64_t check)
{
	if (set == forbidden)
		return NESTING_MAX;
	if (set->check == check)
		return set->depth;
	set->check = check;
	set->depth = 0;

	if (direction == INWARD) {
		list_for_each(struct epoll_entry, entry, &set->inner_sets, inner_link) {
			int below = chain_length(epoll_of(entry->file), INWARD, forbidden, check);

			set->depth = MAX(set->depth, below + 1);
		}
		return set->depth;
	}
	list_for_each(struct file_dependent, dependent, &set->file->dependents, link) {
		const struct epoll_entry *entry = entry_of(dependent);
		int above = entry ? chain_length(entry->set, OUTWARD, forbidden, check) + 1 : 0;

		set->depth = MAX(set->depth, above);
	}
	return set->depth;
}

static bool may_watch(struct epoll *set, const struct file *target)
{
	static uint64_t checks;

	if (!epoll_of(target))
		return true;

	int below = chain_length(epoll_of(target), INWARD, set, ++checks);

	return chain_length(set, OUTWARD, NULL, ++checks) + 1 + below <= NESTING_MAX;
}

static void entry_link(struct epoll_entry *entry)
{
	entry->dependent.closed = file_closed;
	list_append(&entry->file->dependents, &entry->dependent.link);
	hash_add(&entry->set->entries, &entry->link, entry_hash(entry->fd));
	if (epoll_of(entry->file))
		list_append(&entry->set->inner_sets, &entry->inner_link);
}

static int entry_add(struct epoll *set, struct file *target, int fd, struct epoll_event event)
{
	if (!may_watch(set, target))
		return -ELOOP;

	struct epoll_entry *entry = charged_alloc(sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	entry->set = set;
	entry->file = target;
	entry->fd = fd;
	entry_link(entry);
	entry_arm(entry, event);
	return 0;
}

int epoll_change(struct file *set, int operation, struct file *target, int fd,
		 struct epoll_event event)
{
	if (!target->ops->poll)
		return -EPERM;
	if (!epoll_of(set) || set == target)
		return -EINVAL;
	if (operation != EPOLL_CTL_DEL && (event.events & EPOLLEXCLUSIVE) &&
	    (operation == EPOLL_CTL_MOD || epoll_of(target) || (event.events & ~EXCLUSIVE_BITS)))
		return -EINVAL;

	struct epoll_entry *entry = entry_find(epoll_of(set), target, fd);

	if (operation == EPOLL_CTL_ADD)
		return entry ? -EEXIST : entry_add(epoll_of(set), target, fd, event);
	if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL)
		return -EINVAL;
	if (!entry)
		return -ENOENT;
	if (operation == EPOLL_CTL_DEL)
		entry_free(entry);
	else if (entry->event.events & EPOLLEXCLUSIVE)
		return -EINVAL;
	else
		entry_arm(entry, event);
	return 0;
}

/* Nothing is used up until the guest has it, so a bad pointer loses no event. */
static long report(struct task *task, struct epoll *set, uaddr_t address, int capacity)
{
	/* Nothing here suspends, so all tasks can share these. */
	static struct epoll_event events[BATCH_MAX];
	static struct epoll_entry *entries[BATCH_MAX];
	int count = 0;
	NO_SUSPEND();

	list_for_each_safe(struct epoll_entry, entry, &set->candidates, candidate) {
		if (count == MIN(capacity, BATCH_MAX))
			break;
		events[count] = (struct epoll_event){ entry_confirm(entry), entry->event.data };
		if (events[count].events)
			entries[count++] = entry;
	}
	if (count && copy_to_guest(task, address, events, count * sizeof(events[0])) < 0)
		return -EFAULT;
	for (int i = 0; i < count; i++)
		entry_reported(entries[i]);
	return count;
}

long epoll_collect(struct task *task, struct file *set, uaddr_t events, int capacity,
		   int64_t deadline)
{
	struct epoll *epoll = epoll_of(set);
	int result = deadline ? 0 : -ETIMEDOUT;

	if (!epoll)
		return -EINVAL;
	for (;;) {
		long count = report(task, epoll, events, capacity);

		if (count || result == -ETIMEDOUT)
			return count;
		if (result < 0)
			return -ERESTARTNOHAND;
		result = task_wait(task, &epoll->changed, POLLIN, deadline);
	}
}

struct file *epoll_target(struct file *set, int fd, unsigned skip)
{
	if (!epoll_of(set))
		return NULL;
	hash_for_each_match(struct epoll_entry, entry, &epoll_of(set)->entries, link,
			    entry_hash(fd))
		if (entry->fd == fd && skip-- == 0)
			return entry->file;
	return NULL;
}

static unsigned epoll_poll(struct file *file, struct poll_table *table)
{
	struct epoll *set = file->private;

	poll_watch(table, &set->changed);
	list_for_each_safe(struct epoll_entry, entry, &set->candidates, candidate)
		if (entry_confirm(entry))
			return POLL_READABLE;
	return 0;
}

static int epoll_describe(struct file *file, char *text, size_t size)
{
	const struct epoll *set = file->private;
	size_t length = 0;

	hash_for_each(struct epoll_entry, entry, &set->entries, link) {
		size_t used = MIN(length, size);

		length += snprintf(text + used, size - used,
				   "tfd: %8d events: %8x data: %16" PRIx64 "  pos:%" PRId64 "\n",
				   entry->fd, entry->event.events, entry->event.data.u64,
				   entry->file->pos);
	}
	return (int)length;
}

static void epoll_release(struct file *file)
{
	struct epoll *set = file->private;

	hash_for_each(struct epoll_entry, entry, &set->entries, link)
		entry_free(entry);
	hash_fini(&set->entries);
	charged_free(set);
}

static void epoll_init(struct file *file)
{
	struct epoll *set = file->private;

	set->file = file;
	list_init(&set->candidates);
	list_init(&set->inner_sets);
	waitq_init(&set->changed);
}

struct file *epoll_new(void)
{
	struct file *file = file_new_with_state(&epoll_ops, O_RDWR, sizeof(struct epoll));

	if (file)
		epoll_init(file);
	return file;
}

static void entry_visit(struct snapshot *snapshot, struct epoll_entry *entry)
{
	snapshot_file(snapshot, &entry->file);
	SNAPSHOT_FIELD(snapshot, "epoll.fd", entry->fd);
	SNAPSHOT_FIELD(snapshot, "epoll.event", entry->event);
}

/* Every entry starts as a candidate: an edge may be reported twice, but none is lost. */
static void entry_restore(struct snapshot *snapshot, void *object)
{
	struct epoll_entry *entry = object;
	AUTO(file_put) struct file *target = entry->file;

	if (!snapshot_check(snapshot, target && may_watch(entry->set, target), "an epoll entry"))
		return;
	entry_link(entry);
	if (entry->event.events & ~MODE_BITS) {
		entry_arm(entry, entry->event);
		nominate(entry);
	}
}

static void epoll_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct epoll *set = snapshot_file_state(snapshot, file, sizeof(*set));
	size_t count = set ? snapshot_count(snapshot, set->entries.count, SIZE_MAX) : 0;

	if (snapshot_has_failed(snapshot))
		return;
	if (!snapshot_is_loading(snapshot)) {
		hash_for_each(struct epoll_entry, entry, &set->entries, link)
			entry_visit(snapshot, entry);
		return;
	}
	for (epoll_init(file); count > 0; count--) {
		struct epoll_entry *entry = charged_alloc(sizeof(*entry));

		if (!snapshot_check_memory(snapshot, entry))
			return;
		entry->set = set;
		entry_visit(snapshot, entry);
		snapshot_later(snapshot, SNAPSHOT_ACTIVATE, entry_restore, entry);
	}
}

static const struct file_ops epoll_ops = {
	.name = "eventpoll",
	.seek = file_seek_nowhere,
	.poll = epoll_poll,
	.describe = epoll_describe,
	.snapshot = epoll_snapshot,
	.release = epoll_release,
};
FILE_KIND(epoll_ops);
