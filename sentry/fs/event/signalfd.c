/* A signalfd has no signals of its own: it shows those of whoever is asking. Yet the file may
 * outlive any process, so pollers cannot be left on a process's queue. They wait on the file's,
 * and a tie forwards the arrivals of each process that has polled, until that process exits. */
#include "fs/event/signalfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "kernel/charge.h"
#include "kernel/signal.h"
#include "kernel/uio.h"
#include "vfs/file_snapshot.h"
#include "vfs/readiness.h"

struct signalfd {
	uint64_t mask;
	struct list ties;
	struct waitq changed;
};

struct tie {
	struct list link;
	struct signalfd *owner;
	struct pid *pid;
	struct waiter arrival, exit;
};

static const struct file_ops signalfd_ops;

static void signal_arrived(struct waiter *waiter, UNUSED uint32_t events)
{
	waitq_wake(&container_of(waiter, struct tie, arrival)->owner->changed, POLL_READABLE);
}

static void tie_free(struct tie *tie)
{
	waiter_remove(&tie->arrival);
	waiter_remove(&tie->exit);
	list_remove(&tie->link);
	pid_put(tie->pid);
	charged_free(tie);
}

static void process_changed(struct waiter *waiter, UNUSED uint32_t events)
{
	struct tie *tie = container_of(waiter, struct tie, exit);

	if (!tie->pid->process || tie->pid->process->zombie)
		tie_free(tie);
}

static int tie_to(struct signalfd *signals, struct process *process)
{
	list_for_each(struct tie, tie, &signals->ties, link)
		if (tie->pid == process->pid)
			return 0;

	struct tie *tie = charged_alloc(sizeof(*tie));

	if (!tie)
		return -ENOMEM;
	tie->owner = signals;
	tie->pid = pid_get(process->pid);
	list_append(&signals->ties, &tie->link);
	waiter_add(&tie->arrival, &process->signals.arrived, POLLIN, signal_arrived);
	waiter_add(&tie->exit, &tie->pid->changed, WAIT_ANY, process_changed);
	return 0;
}

static unsigned signalfd_poll(struct file *file, struct poll_table *table)
{
	struct signalfd *signals = file->private;
	struct task *task = task_current();

	poll_watch(table, &signals->changed);
	if (!task)
		return 0;
	if (tie_to(signals, task->process) < 0)
		return POLLERR;
	return signal_pending_set(task) & signals->mask ? POLLIN : 0;
}

static void add_kernel_details(struct signalfd_siginfo *out, const siginfo_t *info)
{
	switch (info->si_signo) {
	case SIGCHLD:
		out->ssi_pid = info->si_pid;
		out->ssi_uid = info->si_uid;
		out->ssi_status = info->si_status;
		out->ssi_utime = info->si_utime;
		out->ssi_stime = info->si_stime;
		break;
	case SIGILL:
	case SIGFPE:
	case SIGSEGV:
	case SIGBUS:
	case SIGTRAP:
		out->ssi_addr = (uintptr_t)info->si_addr;
		break;
	case SIGSYS:
		out->ssi_call_addr = (uintptr_t)info->si_call_addr;
		out->ssi_syscall = info->si_syscall;
		out->ssi_arch = info->si_arch;
		break;
	default:
		out->ssi_band = info->si_band;
		out->ssi_fd = info->si_fd;
	}
}

static struct signalfd_siginfo flatten(const siginfo_t *info)
{
	struct signalfd_siginfo out = {
		.ssi_signo = info->si_signo,
		.ssi_errno = info->si_errno,
		.ssi_code = info->si_code,
	};

	if (info->si_code > 0 && info->si_code != SI_KERNEL) {
		add_kernel_details(&out, info);
	} else if (info->si_code == SI_SIGIO) {
		out.ssi_band = info->si_band;
		out.ssi_fd = info->si_fd;
	} else if (info->si_code == SI_TIMER) {
		out.ssi_tid = info->si_timerid;
		out.ssi_overrun = info->si_overrun;
	} else {
		out.ssi_pid = info->si_pid;
		out.ssi_uid = info->si_uid;
	}
	if (info->si_code < 0 && info->si_code != SI_SIGIO) {
		out.ssi_int = info->si_int;
		out.ssi_ptr = (uintptr_t)info->si_ptr;
	}
	return out;
}

static int take_signal(struct signalfd *signals, const struct file_io *io, siginfo_t *info)
{
	int result = 0;

	while (!signal_dequeue(io->task, signals->mask, info)) {
		if (result < 0)
			return result;
		result = tie_to(signals, io->task->process);
		if (result == 0)
			result = file_io_wait(io, &signals->changed, POLLIN);
	}
	return 0;
}

static long signalfd_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct file_io next = *io;
	long total = 0;

	if (dst->left < sizeof(struct signalfd_siginfo))
		return -EINVAL;
	while (dst->left >= sizeof(struct signalfd_siginfo)) {
		siginfo_t info;
		int result = take_signal(file->private, &next, &info);

		if (result < 0)
			return total ? total : result;

		struct signalfd_siginfo out = flatten(&info);

		if (uio_copy_out(dst, &out, sizeof(out)) != sizeof(out))
			return total ? total : -EFAULT;
		total += sizeof(out);
		next.nonblock = true;
	}
	return total;
}

static int signalfd_describe(struct file *file, char *text, size_t size)
{
	const struct signalfd *signals = file->private;

	return snprintf(text, size, "sigmask:\t%016" PRIx64 "\n", signals->mask);
}

static void signalfd_release(struct file *file)
{
	struct signalfd *signals = file->private;

	list_for_each_safe(struct tie, tie, &signals->ties, link)
		tie_free(tie);
	charged_free(signals);
}

int signalfd_set_mask(struct file *file, uint64_t mask)
{
	if (file->ops != &signalfd_ops)
		return -EINVAL;

	struct signalfd *signals = file->private;

	signals->mask = mask & ~SIGNALS_UNBLOCKABLE;
	waitq_wake(&signals->changed, POLL_READABLE);
	return 0;
}

struct file *signalfd_new(uint64_t mask, unsigned flags)
{
	struct file *file = file_new_with_state(&signalfd_ops, O_RDWR | (flags & SFD_NONBLOCK),
						sizeof(struct signalfd));

	if (!file)
		return NULL;

	struct signalfd *signals = file->private;

	list_init(&signals->ties);
	waitq_init(&signals->changed);
	signalfd_set_mask(file, mask);
	return file;
}

/* Each process ties itself again when it next polls. */
static void signalfd_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct signalfd *signals = snapshot_file_state(snapshot, file, sizeof(*signals));

	if (!signals)
		return;
	if (snapshot_is_loading(snapshot)) {
		list_init(&signals->ties);
		waitq_init(&signals->changed);
	}
	SNAPSHOT_FIELD(snapshot, "signalfd.mask", signals->mask);
	snapshot_check(snapshot, !(signals->mask & SIGNALS_UNBLOCKABLE), "a signalfd");
}

static const struct file_ops signalfd_ops = {
	.name = "signalfd",
	.read = signalfd_read,
	.seek = file_seek_nowhere,
	.poll = signalfd_poll,
	.describe = signalfd_describe,
	.snapshot = signalfd_snapshot,
	.release = signalfd_release,
};
FILE_KIND(signalfd_ops);
