#include "vfs/lease.h"

#include "base/suspend.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "kernel/wait.h"
#include "vfs/async.h"
#include "vfs/file.h"
#include "vfs/inode.h"

struct lease {
	struct hash_link link;
	struct file_dependent dependent;
	struct file *file;
	int fd;
	int type; /* F_RDLCK or F_WRLCK */
	int wanted; /* what an opener has asked it to become, or `type` */
	int64_t deadline; /* after which it does become that */
};

static struct hash leases; /* by inode */
static struct waitq leases_changed = { LIST_INIT(leases_changed.waiters) };

static uint64_t hash_of(const struct inode *inode)
{
	return hash_number((uintptr_t)inode);
}

static void lease_change(struct lease *lease, int type)
{
	waitq_wake(&leases_changed, WAIT_ANY);
	if (lease->wanted != F_UNLCK || lease->wanted == lease->type)
		lease->wanted = type;
	lease->type = type;
	if (type != F_UNLCK)
		return;
	hash_remove(&leases, &lease->link);
	list_remove(&lease->dependent.link);
	charged_free(lease);
}

static void file_closed(struct file_dependent *dependent)
{
	lease_change(container_of(dependent, struct lease, dependent), F_UNLCK);
}

static struct lease *lease_new(struct file *file)
{
	struct lease *lease = charged_alloc(sizeof(*lease));

	if (!lease)
		return NULL;
	lease->file = file;
	lease->dependent.closed = file_closed;
	list_append(&file->dependents, &lease->dependent.link);
	hash_add(&leases, &lease->link, hash_of(file->inode));
	return lease;
}

static struct lease *lease_of(const struct file *file)
{
	hash_for_each_match(struct lease, lease, &leases, link, hash_of(file->inode))
		if (lease->file == file)
			return lease;
	return NULL;
}

int lease_get(const struct file *file)
{
	const struct lease *lease = lease_of(file);

	return lease ? lease->wanted : F_UNLCK;
}

static bool conflicts_with_others(const struct file *file, int type)
{
	if (type == F_RDLCK ? file->inode->writers > 0 : file->inode->opens > 1)
		return true;
	hash_for_each_match(struct lease, lease, &leases, link, hash_of(file->inode))
		if (lease->file != file && lease->file->inode == file->inode &&
		    lease->wanted == F_UNLCK)
			return true;
	return false;
}

int lease_set(struct task *task, struct file *file, int fd, int type)
{
	if (!file->inode || file_type(file) != S_IFREG)
		return -EINVAL;
	if (file->inode->attr.uid != task->cred->fsuid && !cred_capable(task->cred, CAP_LEASE))
		return -EACCES;
	if (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK)
		return -EINVAL;

	struct lease *lease = lease_of(file);

	if (type == F_UNLCK ? !lease : conflicts_with_others(file, type))
		return -EAGAIN;
	if (!lease && (file_claim_owner(task, file) < 0 || !(lease = lease_new(file))))
		return -ENOMEM;
	lease->fd = fd;
	lease_change(lease, type);
	return 0;
}

/* Asks each lease that is in the way to become `wanted`, and returns one of them. */
static struct lease *ask_to_yield(const struct inode *inode, int wanted)
{
	struct lease *found = NULL;

	hash_for_each_match(struct lease, lease, &leases, link, hash_of(inode)) {
		if (lease->file->inode != inode || lease->type == wanted)
			continue;
		found = lease;
		if (lease->wanted == wanted || lease->wanted == F_UNLCK)
			continue;
		lease->wanted = wanted;
		lease->deadline = clock_now() + LEASE_BREAK_SECONDS * NS_PER_SECOND;
		file_async_notify(lease->file, lease->fd, POLL_MSG);
	}
	return found;
}

int lease_break(struct task *task, struct inode *inode, unsigned flags)
{
	int wanted = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) ? F_UNLCK : F_RDLCK;
	struct lease *lease;

	might_suspend();
	while (leases.count > 0 && (lease = ask_to_yield(inode, wanted))) {
		if (clock_now() >= lease->deadline)
			lease_change(lease, lease->wanted);
		else if (flags & O_NONBLOCK)
			return -EAGAIN;
		else if (task_wait(task, &leases_changed, WAIT_ANY, lease->deadline) ==
			 -ERESTARTSYS)
			return -ERESTARTSYS;
	}
	return 0;
}

void lease_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct lease *lease = lease_of(file);

	if (!snapshot_count(snapshot, lease != NULL, file->inode != NULL) ||
	    !snapshot_check_memory(snapshot, lease = lease ?: lease_new(file)))
		return;
	SNAPSHOT_FIELD(snapshot, "lease.fd", lease->fd);
	SNAPSHOT_FIELD(snapshot, "lease.type", lease->type);
	SNAPSHOT_FIELD(snapshot, "lease.wanted", lease->wanted);
	SNAPSHOT_FIELD(snapshot, "lease.deadline", lease->deadline);
	snapshot_check(snapshot,
		       (lease->type == F_RDLCK || lease->type == F_WRLCK) &&
			       (unsigned)lease->wanted <= F_UNLCK,
		       "a lease");
}
