/* inotify. A watch belongs to one instance and one inode. It holds the dentry by which it was made,
 * so that the inode stays the one that later lookups find. */
#include "vfs/inotify.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "kernel/charge.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "kernel/wait.h"
#include "vfs/anon_inode.h"
#include "vfs/dnotify.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"
#include "vfs/notify.h"
#include "vfs/snapshot.h"

/* The events of an open file, which IN_EXCL_UNLINK stops once its name is gone. */
#define EVENTS_OF_USE (IN_ACCESS | IN_MODIFY | IN_OPEN | IN_CLOSE)
#define WATCH_BITS (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK)

struct instance {
	struct list link;
	struct hash watches; /* by number */
	int last_number;
	struct list events;
	size_t event_count;
	struct waitq readable;
};

struct guest_watch {
	struct hash_link by_number;
	struct list by_inode;
	struct instance *instance;
	struct path path;
	int number;
	uint32_t mask;
};

struct queued_event {
	struct list link;
	size_t size;
	_Alignas(struct inotify_event) char record[];
};

struct news {
	uint32_t mask, cookie;
	const char *name; /* may be NULL */
	bool unlinked;
};

static const struct file_ops inotify_ops;
static struct list instances = LIST_INIT(instances);
static size_t instance_count;
static size_t watch_count;

static struct queued_event *event_new(int number, const struct news *news)
{
	size_t length = news->name ? strlen(news->name) : 0;
	struct inotify_event header = { number, news->mask, news->cookie,
					length ? align_up(length + 1, sizeof(header)) : 0 };
	struct queued_event *event = charged_alloc(sizeof(*event) + sizeof(header) + header.len);

	if (!event)
		return NULL;
	event->size = sizeof(header) + header.len;
	memcpy(event->record, &header, sizeof(header));
	if (length)
		memcpy(event->record + sizeof(header), news->name, length);
	return event;
}

static void enqueue(struct instance *instance, int number, const struct news *news)
{
	static const struct news overflow = { .mask = IN_Q_OVERFLOW };
	const struct queued_event *last = list_last(&instance->events, struct queued_event, link);

	if (instance->event_count > INOTIFY_EVENTS_MAX)
		return;

	AUTO(charged_free)
	struct queued_event *event = instance->event_count == INOTIFY_EVENTS_MAX
					     ? event_new(-1, &overflow)
					     : event_new(number, news);
	if (!event || (last && last->size == event->size &&
		       memcmp(last->record, event->record, last->size) == 0))
		return;
	list_append(&instance->events, &TAKE(event)->link);
	instance->event_count++;
	waitq_wake(&instance->readable, POLLIN | POLLRDNORM);
}

static void dequeue(struct instance *instance, struct queued_event *event)
{
	list_remove(&event->link);
	instance->event_count--;
	charged_free(event);
}

static int tell_file_system(const struct path *path, bool begin)
{
	const struct inode_ops *ops = path->dentry->sb->ops;

	return ops->watch ? ops->watch(path->dentry, begin) : 0;
}

static void watch_free(struct guest_watch *watch)
{
	hash_remove(&watch->instance->watches, &watch->by_number);
	list_remove(&watch->by_inode);
	if (list_is_empty(&path_inode(&watch->path)->watches))
		tell_file_system(&watch->path, false);
	path_put(&watch->path);
	charged_free(watch);
	watch_count--;
}

static void watch_end(struct guest_watch *watch)
{
	enqueue(watch->instance, watch->number, &(struct news){ .mask = IN_IGNORED });
	watch_free(watch);
}

static void deliver(struct inode *inode, const struct news *news)
{
	list_for_each_safe(struct guest_watch, watch, &inode->watches, by_inode) {
		if (!(watch->mask & news->mask & IN_ALL_EVENTS) ||
		    (news->unlinked && (watch->mask & IN_EXCL_UNLINK)))
			continue;
		enqueue(watch->instance, watch->number, news);
		if (watch->mask & IN_ONESHOT)
			watch_end(watch);
	}
}

void notify_inode(struct inode *inode, uint32_t mask, const char *name, uint32_t cookie)
{
	if (name)
		dnotify_event(inode, mask, cookie);
	if (watch_count > 0)
		deliver(inode, &(struct news){ mask, cookie, name, false });
}

void notify_dentry(struct dentry *dentry, uint32_t mask)
{
	if (dentry->parent)
		dnotify_event(dentry->parent->inode, mask, 0);
	dnotify_event(dentry->inode, mask, 0);
	if (watch_count == 0)
		return;

	struct news news = { .mask = mask | (inode_is_dir(dentry->inode) ? IN_ISDIR : 0),
			     .name = dentry->name,
			     .unlinked = dentry_is_removed(dentry) && (mask & EVENTS_OF_USE) };
	if (dentry->parent)
		deliver(dentry->parent->inode, &news);
	news.name = NULL;
	deliver(dentry->inode, &news);
}

void notify_file(struct file *file, uint32_t mask)
{
	if (file->dentry)
		notify_dentry(file->dentry, mask);
}

void notify_inode_gone(struct inode *inode)
{
	notify_inode(inode, IN_DELETE_SELF, NULL, 0);
	list_for_each_safe(struct guest_watch, watch, &inode->watches, by_inode)
		watch_end(watch);
}

void notify_overflow(void)
{
	list_for_each(struct instance, instance, &instances, link)
		enqueue(instance, -1, &(struct news){ .mask = IN_Q_OVERFLOW });
}

uint32_t notify_new_cookie(void)
{
	/* The host's own cookies count up from 1, and are passed on as they are. */
	static uint32_t last = UINT32_C(1) << 31;

	return ++last;
}

static int watch_new(struct instance *instance, const struct path *path, int number, uint32_t mask)
{
	struct inode *inode = path_inode(path);

	if (watch_count >= INOTIFY_WATCHES_MAX)
		return -ENOSPC;

	AUTO(charged_free) struct guest_watch *watch = charged_alloc(sizeof(*watch));
	if (!watch)
		return -ENOMEM;

	int result = list_is_empty(&inode->watches) ? tell_file_system(path, true) : 0;
	if (result < 0)
		return result;
	*watch = (struct guest_watch){
		.instance = instance, .path = path_get(path), .number = number, .mask = mask
	};
	hash_add(&instance->watches, &watch->by_number, hash_number(number));
	list_append(&inode->watches, &TAKE(watch)->by_inode);
	watch_count++;
	return number;
}

/* A watch on an anonymous inode keeps its file open. If that is a socket or an inotify instance, it
 * could in turn hold the watch's own instance, and neither would ever be freed. */
static bool could_hold_watcher(const struct path *path)
{
	const struct file *held = anon_inode_file(path_inode(path));

	return held && (file_type(held) == S_IFSOCK || file_is_inotify(held));
}

int inotify_watch(struct file *file, const struct path *path, uint32_t mask)
{
	struct instance *instance = file->private;

	if (could_hold_watcher(path))
		return -EINVAL;
	list_for_each(struct guest_watch, watch, &path_inode(path)->watches, by_inode) {
		if (watch->instance != instance)
			continue;
		if (mask & IN_MASK_CREATE)
			return -EEXIST;
		watch->mask = (mask & WATCH_BITS) | (mask & IN_MASK_ADD ? watch->mask : 0);
		return watch->number;
	}
	if (instance->last_number == INT32_MAX)
		return -ENOSPC;
	return watch_new(instance, path, ++instance->last_number, mask & WATCH_BITS);
}

int inotify_unwatch(struct file *file, int number)
{
	struct instance *instance = file->private;

	hash_for_each_match(struct guest_watch, watch, &instance->watches, by_number,
			    hash_number(number)) {
		if (watch->number == number) {
			watch_end(watch);
			return 0;
		}
	}
	return -EINVAL;
}

static long inotify_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct instance *instance = file->private;
	long total = 0;

	while (instance->event_count == 0) {
		int result = io->nonblock ? -EAGAIN
					  : task_wait(io->task, &instance->readable, POLLIN,
						      NO_DEADLINE);
		if (result < 0)
			return result;
	}
	list_for_each_safe(struct queued_event, event, &instance->events, link) {
		if (event->size > dst->left)
			break;
		if (uio_copy_out(dst, event->record, event->size) != (long)event->size)
			return total > 0 ? total : -EFAULT;
		total += (long)event->size;
		dequeue(instance, event);
	}
	return total > 0 ? total : -EINVAL;
}

static unsigned inotify_poll(struct file *file, struct poll_table *table)
{
	struct instance *instance = file->private;

	poll_watch(table, &instance->readable);
	return instance->event_count > 0 ? POLLIN | POLLRDNORM : 0;
}

static long inotify_ioctl(struct file *file, struct task *task, unsigned request, uint64_t arg)
{
	struct instance *instance = file->private;
	int total = 0;

	if (request != FIONREAD)
		return -ENOTTY;
	list_for_each(struct queued_event, event, &instance->events, link)
		total += (int)event->size;
	return copy_to_guest(task, uaddr(arg), &total, sizeof(total));
}

static int inotify_describe(struct file *file, char *text, size_t size)
{
	struct instance *instance = file->private;
	size_t total = 0;

	hash_for_each(struct guest_watch, watch, &instance->watches, by_number) {
		const struct inode_attr *attr = &path_inode(&watch->path)->attr;
		size_t used = MIN(total, size);

		total += snprintf(text + used, size - used,
				  "inotify wd:%x ino:%lx sdev:%lx mask:%x ignored_mask:0\n",
				  watch->number, attr->ino, attr->dev, watch->mask);
	}
	return (int)total;
}

static void inotify_release(struct file *file)
{
	struct instance *instance = file->private;

	hash_for_each(struct guest_watch, watch, &instance->watches, by_number)
		watch_free(watch);
	list_for_each_safe(struct queued_event, event, &instance->events, link)
		dequeue(instance, event);
	hash_fini(&instance->watches);
	list_remove(&instance->link);
	instance_count--;
	charged_free(instance);
}

static void instance_init(struct instance *instance)
{
	list_init(&instance->events);
	waitq_init(&instance->readable);
	list_append(&instances, &instance->link);
	instance_count++;
}

static void visit_watch(struct snapshot *snapshot, struct guest_watch *watch)
{
	snapshot_path(snapshot, &watch->path);
	SNAPSHOT_FIELD(snapshot, "inotify.number", watch->number);
	SNAPSHOT_FIELD(snapshot, "inotify.mask", watch->mask);
}

static void load_watch(struct snapshot *snapshot, struct instance *instance)
{
	struct guest_watch saved = { 0 };

	visit_watch(snapshot, &saved);
	if (snapshot_check(snapshot, saved.path.dentry && saved.number > 0, "an inotify watch")) {
		int result = watch_new(instance, &saved.path, saved.number, saved.mask);
		if (result < 0)
			snapshot_fail(snapshot, result, "an inotify watch: %s", strerror(-result));
	}
	path_put(&saved.path);
}

/* `event` is NULL when loading. */
static void visit_event(struct snapshot *snapshot, struct instance *instance,
			const struct queued_event *event)
{
	struct inotify_event header = { 0 };
	char name[NAME_MAX + 1] = "";

	if (event) {
		memcpy(&header, event->record, sizeof(header));
		memcpy(name, event->record + sizeof(header), MIN(header.len, NAME_MAX));
	}
	SNAPSHOT_FIELD(snapshot, "inotify.header", header);
	snapshot_text(snapshot, name, sizeof(name));
	if (!event)
		enqueue(instance, header.wd,
			&(struct news){ header.mask, header.cookie, name, false });
}

static void load_instance(struct snapshot *snapshot, struct instance *instance)
{
	instance_init(instance);
	for (size_t left = snapshot_count(snapshot, 0, INOTIFY_WATCHES_MAX); left > 0; left--)
		load_watch(snapshot, instance);
	for (size_t left = snapshot_count(snapshot, 0, INOTIFY_EVENTS_MAX + 1); left > 0; left--)
		visit_event(snapshot, instance, NULL);
}

static void inotify_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct instance *instance = snapshot_file_state(snapshot, file, sizeof(*instance));

	if (!instance)
		return;
	SNAPSHOT_FIELD(snapshot, "inotify.last_number", instance->last_number);
	snapshot_check(snapshot, instance->last_number >= 0, "an inotify instance");
	if (snapshot_is_loading(snapshot)) {
		load_instance(snapshot, instance);
		return;
	}
	snapshot_count(snapshot, instance->watches.count, INOTIFY_WATCHES_MAX);
	hash_for_each(struct guest_watch, watch, &instance->watches, by_number)
		visit_watch(snapshot, watch);
	snapshot_count(snapshot, instance->event_count, INOTIFY_EVENTS_MAX + 1);
	list_for_each(struct queued_event, event, &instance->events, link)
		visit_event(snapshot, instance, event);
}

static const struct file_ops inotify_ops = {
	.name = "inotify",
	.read = inotify_read,
	.seek = file_seek_nowhere,
	.poll = inotify_poll,
	.ioctl = inotify_ioctl,
	.describe = inotify_describe,
	.snapshot = inotify_snapshot,
	.release = inotify_release,
};
FILE_KIND(inotify_ops);

bool file_is_inotify(const struct file *file)
{
	return file->ops == &inotify_ops;
}

int inotify_new(unsigned flags, struct file **made)
{
	if (instance_count >= INOTIFY_INSTANCES_MAX)
		return -EMFILE;

	AUTO(charged_free) struct instance *instance = charged_alloc(sizeof(*instance));
	*made = instance ? file_new(&inotify_ops, O_RDONLY | flags, instance) : NULL;
	if (!*made)
		return -ENOMEM;
	instance_init(TAKE(instance));
	return 0;
}
