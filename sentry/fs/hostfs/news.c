/* Keeping the cache true to the host.
 *
 * At first the host is asked about every component of every path. A directory that is asked about
 * often gets an inotify watch, and from then on what is known of its entries holds until an event
 * says otherwise. The host queues an event before the change's own call returns, and the queue is
 * read before each path is resolved; so the guest can never see an older state than the host does.
 *
 * Any event discredits the whole directory. That costs one question for each name that is used
 * again, and spares a great deal of bookkeeping. Without inotify, or on a file system that other
 * machines change, nothing is watched and everything is asked.
 *
 * The same events feed the guest's own inotify watches. The sentry reports its own changes by
 * itself, so their echoes are read and discarded at once. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/loop.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"
#include "vfs/notify.h"

/* Closing an inotify instance takes the host milliseconds, so a short run is better off without. */
#define QUESTIONS_BEFORE_INOTIFY 4000
#define QUESTIONS_BEFORE_WATCH 4

/* Watches come out of an allowance that the sentry shares with its user's other programs. */
#define CACHE_WATCHES_MAX 4096

#define EVENTS_BUFFER_SIZE (16 * KIB)
#define EVENTS_BATCHES_MAX 4096

#define EVENTS_WANTED                                                               \
	(IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | \
	 IN_DELETE_SELF | IN_MOVE_SELF)

/* The names whose events are the sentry's own doing. */
struct echo {
	const char *name, *other;
};

uint64_t host_turn = 1;

static int inotify_fd = -1;
static struct watch inotify_watch; /* active only while the guest watches something */
static struct hash watched;
static uint64_t overflow_turn;
static size_t guest_watched;

bool host_quiet_since(const struct host_inode *directory, uint64_t turn)
{
	return directory->watch > 0 && !directory->is_remote && turn > directory->disturbed_turn &&
	       turn > overflow_turn;
}

static struct host_inode *find_watched(int watch)
{
	hash_for_each_match(struct host_inode, inode, &watched, watch_link, hash_number(watch)) {
		if (inode->watch == watch)
			return inode;
	}
	return NULL;
}

static void drop_watch(struct host_inode *inode)
{
	hash_remove(&watched, &inode->watch_link);
	inode->watch = 0;
}

static void tell_guest(struct inode *inode, const struct inotify_event *event)
{
	AUTO(inode_put) struct inode *held = inode ? inode_get(inode) : NULL;

	if (held && (event->mask & IN_DELETE_SELF))
		notify_inode_gone(held);
	else if (held)
		notify_inode(held, event->mask, event->len ? event->name : NULL, event->cookie);
}

static bool is_echo(const struct inotify_event *event, const struct echo *echo)
{
	return echo && (event->len == 0 || strcmp(event->name, echo->name) == 0 ||
			strcmp(event->name, echo->other) == 0);
}

static void take_event(const struct inotify_event *event, const struct echo *echo)
{
	struct host_inode *host = find_watched(event->wd);

	if (event->mask & IN_Q_OVERFLOW) {
		overflow_turn = host_turn - 1;
		notify_overflow();
	}
	if (!host)
		return;
	host->disturbed_turn = host_turn - 1;
	if (event->mask & IN_IGNORED) {
		drop_watch(host);
	} else if (host->guest_watchers > 0 && !is_echo(event, echo)) {
		AUTO(inode_put) struct inode *inode = inode_get(&host->inode);

		tell_guest(inode->above, event);
		tell_guest(inode, event);
		/* It may have been deleted, which the host says only once nobody has it open. */
		if (event->len == 0 && (event->mask & IN_ATTRIB) && !echo)
			host_nodes_close_idle();
	}
}

static void begin_turn(const struct echo *echo)
{
	_Alignas(struct inotify_event) char events[EVENTS_BUFFER_SIZE];

	host_turn++;
	for (unsigned batch = 0; inotify_fd >= 0; batch++) {
		ssize_t size = read(inotify_fd, events, sizeof(events));

		for (ssize_t at = 0; at < size;) {
			const struct inotify_event *event = (const void *)(events + at);

			take_event(event, echo);
			at += (ssize_t)(sizeof(*event) + event->len);
		}
		/* A read that left room for another event has emptied the queue. */
		if (size <
		    (ssize_t)(sizeof(events) - sizeof(struct inotify_event) - 2UL * NAME_MAX))
			return;
		if (batch == EVENTS_BATCHES_MAX) {
			overflow_turn = host_turn - 1;
			return;
		}
	}
}

void host_catch_up(void)
{
	begin_turn(NULL);
}

bool host_news_has_audience(void)
{
	return guest_watched > 0;
}

static void discredit(struct dentry *dentry)
{
	if (dentry->inode)
		host_inode_of(dentry->inode)->attr_turn = 0;
	if (dentry->parent)
		host_inode_of(dentry->parent->inode)->attr_turn = 0;
}

void host_changed(struct dentry *dentry, struct dentry *other)
{
	discredit(dentry);
	if (other)
		discredit(other);
	if (guest_watched > 0)
		begin_turn(&(struct echo){ dentry->name, other ? other->name : dentry->name });
}

/* inotify does not tell of a mount that comes or goes, and any name may be the one it covers. */
static void mounts_changed(UNUSED struct watch *watch, UNUSED uint32_t events)
{
	overflow_turn = host_turn;
}

static int news_begin(void)
{
	static struct watch mounts_watch;
	AUTO(close) int mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	AUTO(close) int inotify = mounts < 0 ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	/* Each poll of it uses up the news, and the loop may poll twice; but an edge is a wake-up.
	 */
	int result = inotify < 0
			     ? -errno
			     : watch_add(&mounts_watch, mounts, EPOLLIN | EPOLLET, mounts_changed);

	if (result < 0)
		return result;
	fd_take(&mounts);
	inotify_fd = fd_take(&inotify);
	return 0;
}

static int add_watch(struct dentry *dentry)
{
	struct host_inode *inode = host_inode_of(dentry->inode);
	char name[HOST_FD_NAME_SIZE];

	if (inode->watch > 0)
		return 0;

	int result = inotify_fd < 0 ? news_begin() : 0;
	if (result < 0)
		return result;

	int fd = host_node_any_fd(dentry);
	if (fd < 0)
		return fd;
	int watch = inotify_add_watch(inotify_fd, host_fd_name(fd, name), EVENTS_WANTED);
	if (watch < 0)
		return -errno;

	struct host_inode *former = find_watched(watch);
	if (former)
		drop_watch(former);
	inode->watch = watch;
	inode->disturbed_turn = host_turn;
	inode->is_remote = !host_is_local(dentry);
	hash_add(&watched, &inode->watch_link, hash_number(watch));
	return 0;
}

void host_news_asked(struct dentry *directory)
{
	static uint64_t questions;
	struct host_inode *inode = host_inode_of(directory->inode);

	if (++questions < QUESTIONS_BEFORE_INOTIFY || inode->watch > 0 ||
	    ++inode->questions != QUESTIONS_BEFORE_WATCH)
		return;
	if (watched.count < CACHE_WATCHES_MAX && host_is_local(directory))
		add_watch(directory);
}

static void events_ready(UNUSED struct watch *watch, UNUSED uint32_t events)
{
	host_catch_up();
}

int host_watch(struct dentry *dentry, bool begin)
{
	struct host_inode *inode = host_inode_of(dentry->inode);

	if (!begin) {
		inode->guest_watchers--;
		if (--guest_watched == 0)
			watch_remove(&inotify_watch);
		return 0;
	}

	int result = add_watch(dentry);
	if (result == 0 && !inotify_watch.active)
		result = watch_add(&inotify_watch, inotify_fd, EPOLLIN, events_ready);
	if (result < 0)
		return result;
	inode->guest_watchers++;
	guest_watched++;
	return 0;
}

void host_news_forget(struct host_inode *inode)
{
	if (inode->watch == 0)
		return;
	inotify_rm_watch(inotify_fd, inode->watch);
	drop_watch(inode);
}
