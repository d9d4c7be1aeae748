/* Large files on the host's overlayfs, which is what engines give a container for its root.
 *
 * The host copies a whole file from its lower layer within the first call that changes it, be that
 * open(), chmod() or rename(). None of those may suspend here: the layer above has checked names
 * and permissions, and relies on what it found. So a worker provokes the copy with a call that
 * changes nothing, and the guest's call then runs again from its start. */
#include <fcntl.h>

#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"
#include "fs/hostfs/worker.h"
#include "kernel/wait.h"

struct copy {
	struct errand errand;
	struct dentry *dentry;
	enum host_copied needed;
	int fd; /* O_PATH */
	struct timespec atime;
};

static long provoke(void *argument)
{
	const struct copy *copy = argument;
	const struct timespec times[] = { copy->atime, { .tv_nsec = UTIME_OMIT } };
	char name[HOST_FD_NAME_SIZE];

	if (copy->needed == HOST_COPIED_ATTRIBUTES)
		return utimensat(copy->fd, "", times, AT_EMPTY_PATH);

	AUTO(close) int fd = open(host_fd_name(copy->fd, name), O_RDWR | O_CLOEXEC);
	return fd;
}

/* If the copy fails, so will the call that needs it, which then says why. */
static void copy_run(void *argument)
{
	AUTO(free) struct copy *copy = argument;
	AUTO(dentry_put) struct dentry *dentry = copy->dentry;
	struct host_inode *host = host_inode_of(dentry->inode);

	worker_run(provoke, copy);
	host_close(&copy->fd);
	host->copied = MAX(host->copied, copy->needed);

	/* It has a new time of birth, for which a lookup would take it for another file. */
	host_changed(dentry, NULL);
	dentry_refresh(dentry);
	errand_end(&copy->errand);
}

static int copy_begin(struct dentry *dentry, enum host_copied needed)
{
	int held = host_node_any_fd(dentry);
	AUTO(host_close) int fd = held < 0 ? held : host_reopen(held, O_PATH);

	if (fd < 0)
		return fd;

	struct copy *copy = malloc(sizeof(*copy));
	if (!copy || !fiber_start(copy_run, copy)) {
		free(copy);
		return -ENOMEM;
	}
	*copy = (struct copy){ .dentry = dentry_get(dentry),
			       .needed = needed,
			       .fd = fd_take(&fd),
			       .atime = dentry->inode->attr.atime };
	errand_begin(&copy->errand);
	return -ERESTARTNOINTR;
}

int host_copy_up(struct dentry *dentry, enum host_copied needed)
{
	struct host_inode *host = host_inode_of(dentry->inode);
	const struct task *task = task_current();

	if (host->copied >= needed || !S_ISREG(host->inode.attr.mode))
		return 0;
	if (task && task->in_call && host_is_overlay(dentry) && host_is_large(dentry))
		return copy_begin(dentry, needed);
	host->copied = needed;
	return 0;
}
