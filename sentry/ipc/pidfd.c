#include "ipc/pidfd.h"

#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "kernel/uaccess.h"
#include "vfs/file_snapshot.h"

#define IOCTL_TYPE 0xFF
#define IOCTL_GET_INFO 11

enum {
	INFO_PID = 1 << 0,
	INFO_CREDS = 1 << 1,
	INFO_EXIT = 1 << 3,
};

/* The first version of the kernel's struct pidfd_info. */
struct pidfd_facts {
	uint64_t mask;
	uint64_t cgroup;
	uint32_t pid, tgid, ppid;
	uint32_t uid, gid, euid, egid, suid, sgid, fsuid, fsgid;
	int32_t exit_status;
};

static unsigned pidfd_poll(struct file *file, struct poll_table *table)
{
	struct pid *pid = file->private;

	poll_watch(table, &pid->changed);
	if (!pid->task)
		return POLLIN | POLLRDNORM | POLLHUP;

	bool exited = pid->process ? pid->process->zombie : pid->task->state == TASK_DEAD;
	return exited ? POLLIN | POLLRDNORM : 0;
}

static struct pidfd_facts facts_of(const struct task *target, const struct task *viewer)
{
	const struct cred *cred = target->cred;
	const struct process *parent = target->process->parent;

	return (struct pidfd_facts){
		.mask = INFO_PID | INFO_CREDS,
		.pid = pid_number(target->pid, viewer),
		.tgid = pid_number(target->process->pid, viewer),
		.ppid = parent ? pid_number(parent->pid, viewer) : 0,
		.uid = cred->uid,
		.gid = cred->gid,
		.euid = cred->euid,
		.egid = cred->egid,
		.suid = cred->suid,
		.sgid = cred->sgid,
		.fsuid = cred->fsuid,
		.fsgid = cred->fsgid,
	};
}

static long pidfd_ioctl(struct file *file, struct task *task, unsigned request, uint64_t arg)
{
	const struct pid *pid = file->private;
	struct pidfd_facts facts;
	uint64_t wanted;

	if (_IOC_TYPE(request) != IOCTL_TYPE || _IOC_NR(request) != IOCTL_GET_INFO ||
	    _IOC_DIR(request) != (_IOC_READ | _IOC_WRITE) || _IOC_SIZE(request) < sizeof(facts))
		return -ENOTTY;
	if (arg == 0)
		return -EINVAL;
	if (copy_from_guest(task, &wanted, uaddr(arg), sizeof(wanted)) < 0)
		return -EFAULT;
	if (pid_number(pid, task) == 0)
		return -EREMOTE;

	if (pid->task)
		facts = facts_of(pid->task, task);
	else if (wanted & INFO_EXIT)
		facts = (struct pidfd_facts){ .mask = INFO_EXIT, .exit_status = pid->exit_status };
	else
		return -ESRCH;
	return copy_to_guest(task, uaddr(arg), &facts, sizeof(facts));
}

static int pidfd_describe(struct file *file, char *text, size_t size)
{
	const struct pid *pid = file->private;
	pid_t number = pid->task ? pid->number : -1;

	return snprintf(text, size, "Pid:\t%d\nNSpid:\t%d\n", number, number);
}

static void pidfd_release(struct file *file)
{
	pid_put(file->private);
}

static void pidfd_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct pid *pid = file->private;

	snapshot_pid(snapshot, &pid);
	snapshot_check(snapshot, pid, "pidfd");
	file->private = pid;
}

static const struct file_ops pidfd_ops = {
	.name = "pidfd",
	.poll = pidfd_poll,
	.ioctl = pidfd_ioctl,
	.describe = pidfd_describe,
	.release = pidfd_release,
	.snapshot = pidfd_snapshot,
};
FILE_KIND(pidfd_ops);

struct file *pidfd_new(struct pid *pid, unsigned flags)
{
	struct file *file = file_new(&pidfd_ops, O_RDWR | (flags & PIDFD_FLAG_NONBLOCK), pid);

	if (!file)
		return NULL;
	file->flags |= flags & PIDFD_FLAG_THREAD;
	pid_get(pid);
	return file;
}

struct pid *pidfd_pid(const struct file *file)
{
	return file->ops == &pidfd_ops ? file->private : NULL;
}

bool pidfd_is_thread(const struct file *file)
{
	return file->flags & PIDFD_FLAG_THREAD;
}
