/* From a dentry to a host descriptor.
 *
 * A file is opened by its one name in its directory's descriptor, without following a link, and is
 * then checked to be the file that was looked up. All open files of a dentry share its descriptors,
 * and the one for reading stays for a while afterwards: opening a hot file costs no host call. */
#include "fs/hostfs/node.h"

#include <fcntl.h>

#include "base/timer.h"
#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"

/* Should a FIFO or a terminal take the file's place, opening it neither waits nor binds. */
#define O_HARMLESS (O_NONBLOCK | O_NOCTTY)

#define IDLE_SLACK 16

static const int access_flags[HOST_ACCESS_COUNT] = {
	[HOST_PATH] = O_PATH,
	[HOST_READ] = O_RDONLY | O_HARMLESS,
	[HOST_WRITE] = O_RDWR | O_HARMLESS,
};

static struct list idle = LIST_INIT(idle);
static size_t idle_count;

struct host_node *host_node_attach(struct dentry *dentry)
{
	struct host_node *node = dentry->private;

	if (node)
		return node;
	node = calloc(1, sizeof(*node));
	if (!node)
		return NULL;
	for (int access = 0; access < HOST_ACCESS_COUNT; access++)
		node->fds[access] = -1;
	node->dentry = dentry;
	dentry->private = node;
	if (dentry->parent) {
		node->rules = host_node_of(dentry->parent)->rules;
		host_submount_join(dentry);
	}
	return node;
}

static void idle_remove(struct host_node *node)
{
	if (!list_is_linked(&node->idle))
		return;
	list_remove(&node->idle);
	idle_count--;
}

static void close_all(struct host_node *node)
{
	const struct inode *inode = node->dentry->inode;
	bool is_removed = inode && inode->attr.nlink == 0;

	idle_remove(node);
	for (int access = 0; access < HOST_ACCESS_COUNT; access++)
		(is_removed ? bulk_close : host_close)(&node->fds[access]);
}

static void trim_idle(UNUSED struct timer *timer)
{
	while (idle_count > host_descriptors_spare())
		close_all(list_first(&idle, struct host_node, idle));
}

/* The closing can wait until the guest has its answer. */
static void trim_idle_soon(void)
{
	static struct timer timer;

	if (idle_count > host_descriptors_spare() + IDLE_SLACK)
		trim_idle(NULL);
	else if (idle_count > host_descriptors_spare())
		timer_arm(&timer, 0, trim_idle);
}

/* A root, or a file whose name is gone, could not be opened again. */
static void idle_add(struct dentry *dentry)
{
	struct host_node *node = host_node_of(dentry);

	idle_remove(node);
	if (node->opens > 0 || !dentry->cached || (dentry->inode && inode_is_dir(dentry->inode)))
		return;
	trim_idle_soon();
	list_append(&idle, &node->idle);
	idle_count++;
}

void host_nodes_close_idle(void)
{
	list_for_each_safe(struct host_node, node, &idle, idle)
		close_all(node);
}

void host_node_forget(struct dentry *dentry)
{
	if (!dentry->private)
		return;
	host_submount_leave(dentry->private);
	close_all(dentry->private);
	free(dentry->private);
}

void host_node_adopt(struct dentry *dentry, enum host_access access, int fd)
{
	host_node_of(dentry)->fds[access] = fd;
	idle_add(dentry);
}

int host_node_held_fd(const struct dentry *dentry)
{
	const struct host_node *node = host_node_of(dentry);

	for (int access = 0; access < HOST_ACCESS_COUNT; access++) {
		if (node->fds[access] >= 0)
			return node->fds[access];
	}
	return -1;
}

static int open_by_name(struct dentry *dentry, int flags)
{
	/* Whatever has been looked up in a directory has left its descriptor open. */
	int directory = host_node_of(dentry->parent)->fds[HOST_PATH];
	AUTO(host_close) int fd = host_open(directory, dentry->name, flags | O_NOFOLLOW, 0);
	struct statx found;

	if (fd < 0)
		return fd == -ELOOP || fd == -EISDIR || fd == -ENXIO ? -ESTALE : fd;

	int result = host_stat(fd, "", &found);
	if (result < 0)
		return result;
	return host_inode_confirm(dentry->inode, &found) ? fd_take(&fd) : -ESTALE;
}

int host_node_fd(struct dentry *dentry, enum host_access access)
{
	struct host_node *node = host_node_of(dentry);

	if (node->fds[access] >= 0)
		return node->fds[access];

	int held = host_node_held_fd(dentry);
	int fd = dentry->cached || held < 0 ? open_by_name(dentry, access_flags[access]) : -ENOENT;
	if ((fd == -ENOENT || fd == -ESTALE) && held >= 0)
		fd = host_reopen(held, access_flags[access]);
	if (fd >= 0)
		host_node_adopt(dentry, access, fd);
	else
		node->lookup_turn = 0;
	return fd;
}

int host_node_any_fd(struct dentry *dentry)
{
	int fd = host_node_held_fd(dentry);

	return fd >= 0 ? fd : host_node_fd(dentry, HOST_PATH);
}

void host_node_keep(struct dentry *dentry)
{
	if (host_node_any_fd(dentry) >= 0)
		idle_remove(host_node_of(dentry));
}

void host_node_opened(struct dentry *dentry, bool writes)
{
	struct host_node *node = host_node_of(dentry);

	idle_remove(node);
	node->opens++;
	node->writers += writes;
}

/* Nobody asked to share the default root with the host. A FIFO there is the sentry's own, and
 * device 0 has what was deleted before a checkpoint. */
int host_node_hold(struct dentry *dentry, bool writes)
{
	const struct inode_attr *attr = &dentry->inode->attr;

	if (host_node_of(dentry)->rules.public_only || attr->dev == 0 ||
	    !(S_ISREG(attr->mode) || S_ISDIR(attr->mode)))
		return -EOPNOTSUPP;

	int fd = host_node_fd(dentry, writes ? HOST_WRITE : HOST_READ);

	if (fd >= 0)
		host_node_opened(dentry, writes);
	return fd;
}

void host_node_closed(struct dentry *dentry, bool writes)
{
	struct host_node *node = host_node_of(dentry);

	node->opens--;
	node->writers -= writes;
	/* Left open, it would keep the host from running the file, and from hearing that it is
	 * whole.
	 */
	if (node->writers == 0 && node->fds[HOST_WRITE] >= 0) {
		if (!dentry->cached && dentry->references > 1)
			host_node_fd(dentry, HOST_PATH);
		/* The host may free the file now, or flush one that was truncated and rewritten. */
		if (dentry->inode->attr.nlink == 0 || !host_news_has_audience())
			bulk_close(&node->fds[HOST_WRITE]);
		else
			host_close(&node->fds[HOST_WRITE]);
		host_changed(dentry, NULL);
	}
	if (host_node_held_fd(dentry) >= 0)
		idle_add(dentry);
}
