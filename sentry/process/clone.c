/* A child is built whole while nobody can see it, cloned on the host, and only then published.
 * The host's clone suspends, so whatever may have changed meanwhile is looked at afterwards. */
#include "process/clone.h"

#include "base/suspend.h"
#include "ipc/pidfd.h"
#include "ipc/sysv.h"
#include "kernel/container.h"
#include "kernel/signal.h"
#include "kernel/task_life.h"
#include "kernel/uaccess.h"
#include "kernel/usage.h"
#include "kernel/wait.h"
#include "mm/mm.h"
#include "platform/registers.h"
#include "process/exec.h"
#include "process/ptrace.h"
#include "process/run.h"
#include "process/services.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

#include <linux/sched.h>
#include <string.h>
#include <sys/ptrace.h>

#define NAMESPACE_FLAGS                                                                \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	 CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWTIME)

/* Each task takes two of the sentry's 65,530 mappings, and a mailbox a third. */
enum {
	TASKS_MAX = 16384
};

static bool has_only(uint64_t flags, uint64_t present, uint64_t absent)
{
	return (flags & (present | absent)) == present;
}

static int check_flags(struct task *task, uint64_t flags)
{
	if (has_only(flags, CLONE_NEWNS | CLONE_FS, 0) ||
	    has_only(flags, CLONE_NEWUSER | CLONE_FS, 0) ||
	    has_only(flags, CLONE_THREAD, CLONE_SIGHAND) ||
	    has_only(flags, CLONE_SIGHAND, CLONE_VM) ||
	    has_only(flags, CLONE_PIDFD | CLONE_DETACHED, 0) ||
	    has_only(flags, CLONE_SIGHAND | CLONE_CLEAR_SIGHAND, 0))
		return -EINVAL;
	if ((flags & CLONE_PARENT) && !task->process->parent)
		return -EINVAL;
	if (flags & NAMESPACE_FLAGS) {
		audit_unsupported(task);
		return -EPERM;
	}
	return 0;
}

static uint64_t tasks_of_user(const struct container *container, uid_t uid)
{
	uint64_t count = 0;

	list_for_each(struct process, process, &container->processes, container_link)
		if (process->leader->cred->uid == uid)
			count += MAX(process->task_count, 1);
	return count;
}

static int check_limits(struct task *task)
{
	const struct container *container = task_container(task);
	const struct cred *cred = task->cred;
	uint64_t limit =
		container->limits.pids ? MIN(container->limits.pids, TASKS_MAX) : TASKS_MAX;
	uint64_t own_limit = task_rlimit(task, RLIMIT_NPROC);

	if (container->task_count >= limit) {
		audit_task_limit(task, "pids", limit);
		return -EAGAIN;
	}
	if (container->task_count >= own_limit && cred->uid != 0 &&
	    !cred_capable(cred, CAP_SYS_RESOURCE) && !cred_capable(cred, CAP_SYS_ADMIN) &&
	    tasks_of_user(container, cred->uid) >= own_limit)
		return -EAGAIN;
	return 0;
}

static struct process *copy_process(const struct process *old, struct pid *pid, uint64_t flags)
{
	AUTO(signal_actions_put) struct signal_actions *copy = NULL;

	if (!(flags & CLONE_SIGHAND)) {
		copy = signal_actions_new(old->signals.actions);
		if (!copy)
			return NULL;
		if (flags & CLONE_CLEAR_SIGHAND)
			signal_actions_reset(copy);
	}
	return process_new(pid, old->scope, copy ? copy : old->signals.actions);
}

static struct task *build_child(struct task *parent, uint64_t flags)
{
	AUTO(pid_put) struct pid *pid = pid_new(parent->pid->space, 0);
	AUTO(task_discard) struct task *child = pid ? task_new(pid, parent->cred) : NULL;

	if (!child)
		return NULL;
	child->process =
		flags & CLONE_THREAD ? parent->process : copy_process(parent->process, pid, flags);
	child->mm = flags & CLONE_VM ? mm_get(parent->mm) : mm_copy(parent->mm);
	child->fds = flags & CLONE_FILES ? fdtable_share(parent->fds) : fdtable_copy(parent->fds);
	child->fs = flags & CLONE_FS ? fs_context_share(parent->fs) : fs_context_copy(parent->fs);
	if (!child->process || !child->mm || !child->fds || !child->fs)
		return NULL;

	memcpy(child->comm, parent->comm, sizeof(child->comm));
	child->signals.blocked = parent->signals.blocked;
	if (!has_only(flags, CLONE_VM, CLONE_VFORK))
		child->signals.stack = parent->signals.stack;
	return TAKE(child);
}

static void publish_child(struct task *parent, struct task *child,
			  const struct clone_request *request)
{
	struct process *old = parent->process;
	struct process *process = child->process;

	if (process != old) {
		bool is_sibling = request->flags & CLONE_PARENT;

		process_publish(process, old->container);
		process_set_parent(process, is_sibling ? old->parent_task : parent);
		process_set_group(process, old->group);
		process_set_session(process, old->session);
		process->has_terminal = old->has_terminal;
		process->exit_signal = is_sibling ? old->exit_signal : request->exit_signal;
	}
	/* A sibling's seccomp filter may have come meanwhile, and no_new_privs with it. */
	cred_put(child->cred);
	child->cred = cred_get(parent->cred);
	child->mm->watched |= parent->mm->watched;
	task_publish(child, process);
}

static void start_child(struct task *parent, struct task *child,
			const struct clone_request *request)
{
	struct user_regs_struct *regs = thread_regs(child->thread);
	uint64_t flags = request->flags;
	pid_t tid = task_tid(child);

	regs_set_result(regs, 0);
	if (request->stack)
		regs_set_sp(regs, request->stack);
	if (flags & CLONE_SETTLS)
		regs_set_thread_pointer(regs, request->tls);
	if (flags & CLONE_CHILD_CLEARTID)
		child->clear_tid = request->child_tid;
	if (flags & CLONE_CHILD_SETTID)
		copy_to_guest(child, request->child_tid, &tid, sizeof(tid));
	if (flags & CLONE_PARENT_SETTID)
		copy_to_guest(parent, request->parent_tid, &tid, sizeof(tid));
	if (flags & CLONE_VFORK) {
		child->vfork_parent = parent;
		parent->vfork_child = child;
		parent->attention = true;
	}
	if (child->mm->watched)
		thread_set_watched(child->thread);
	child->attention = true; /* A stop or a freeze may be under way. */
}

static int give_pidfd(struct task *parent, struct task *child, const struct clone_request *request)
{
	AUTO(file_put)
	struct file *file =
		pidfd_new(child->pid, request->flags & CLONE_THREAD ? PIDFD_FLAG_THREAD : 0);
	int fd = file ? fd_install(parent, file, true) : -ENOMEM;

	if (fd >= 0 && copy_to_guest(parent, request->pidfd, &fd, sizeof(fd)) < 0) {
		fdtable_close(parent->fds, fd);
		return -EFAULT;
	}
	return fd;
}

/* A sibling may have closed it meanwhile, and given its number to another file. */
static void take_back_pidfd(struct task *parent, const struct task *child, int fd)
{
	const struct file *file = fdtable_peek(parent->fds, fd);

	if (file && pidfd_pid(file) == child->pid)
		fdtable_close(parent->fds, fd);
}

static enum thread_kinship kinship_of(uint64_t flags)
{
	if (flags & CLONE_THREAD)
		return THREAD_SIBLING;
	return flags & CLONE_VM ? THREAD_VFORK : THREAD_FORK;
}

/* Gives the child its host thread and its fiber. A signal that came meanwhile, for the parent's
 * whole group perhaps, would miss a child that is not visible yet: the call starts again then. */
static int animate_child(struct task *parent, struct task *child, uint64_t flags)
{
	int result = thread_clone(parent->thread, kinship_of(flags), &child->thread);

	if (result == -EAGAIN)
		audit_task_limit(parent, "pids", task_container(parent)->limits.pids);
	/* Whoever shares the memory may have mapped more before the host copied it, and
	 * may have exited since. */
	if (result == 0 && child->mm != parent->mm)
		result = mm_catch_up(child->mm, parent->mm);
	if (result < 0)
		return result;
	if (thread_is_reused(child->thread))
		child->cpu_offset = -task_cpu_total(child);

	bool missed_signal =
		!(flags & CLONE_THREAD) && signal_pending(parent) &&
		parent->process->signals.group_signals != child->process->signals.group_signals;
	result = parent->killed || missed_signal ? -ERESTARTNOINTR : check_limits(parent);
	if (result < 0)
		return result;
	child->fiber = fiber_start(task_run, child);
	return child->fiber ? 0 : -EAGAIN;
}

static void tell_tracer(struct task *parent, struct task *child,
			const struct clone_request *request)
{
	int event = ptrace_clone(parent, child, request->flags, request->exit_signal);
	pid_t tid = task_tid(child);

	if (event)
		ptrace_event(parent, event, tid);
	if (!(request->flags & CLONE_VFORK))
		return;
	while (parent->vfork_child && task_sleep_killable(parent, NO_DEADLINE) == 0)
		;
	if (parent->tracee && !parent->killed)
		ptrace_event(parent, PTRACE_EVENT_VFORK_DONE, tid);
}

/* A sibling's brk() must not come between the sentry's copy of the memory and the host's. */
static int make_child(struct task *parent, const struct clone_request *request, struct task **child)
{
	uint64_t flags = request->flags;
	AUTO(mutex_unlock)
	UNUSED struct mutex *held = flags & CLONE_VM ? NULL : mutex_lock(&parent->mm->changing);
	int result = signal_pending(parent) ? -ERESTARTNOINTR : check_limits(parent);

	if (result < 0)
		return result;

	AUTO(task_discard) struct task *built = build_child(parent, flags);
	if (!built)
		return -ENOMEM;
	built->process->signals.group_signals = parent->process->signals.group_signals;

	int pidfd = flags & CLONE_PIDFD ? give_pidfd(parent, built, request) : 0;
	result = pidfd < 0 ? pidfd : animate_child(parent, built, flags);
	if (result < 0 && pidfd >= 0 && (flags & CLONE_PIDFD))
		take_back_pidfd(parent, built, pidfd);
	if (result == 0)
		*child = TAKE(built);
	return result;
}

/* Its fiber runs at the next suspension, and must find it whole. */
static void release_child(struct task *parent, struct task *child,
			  const struct clone_request *request)
{
	NO_SUSPEND();

	publish_child(parent, child, request);
	if (services_clone(child, parent, request->flags) < 0)
		process_terminate(child->process, SIGKILL);
	start_child(parent, child, request);
}

long task_clone(struct task *parent, const struct clone_request *request)
{
	uint64_t flags = request->flags;
	struct task *child = NULL;
	int result = check_flags(parent, flags);

	if (result < 0)
		return result;
	if ((flags & CLONE_SETTLS) && request->tls >= UADDR_LIMIT)
		return -EPERM;
	if (has_only(flags, CLONE_VM, CLONE_VFORK))
		mm_patch_now(parent);
	result = make_child(parent, request, &child);
	if (result < 0)
		return result;

	pid_t tid = task_tid(child);

	release_child(parent, child, request);
	if (parent->tracee)
		tell_tracer(parent, child, request);
	return tid;
}

long task_unshare(struct task *task, uint64_t flags)
{
	const uint64_t alone = CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
	int result = 0;

	if (flags & ~(alone | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | NAMESPACE_FLAGS))
		return -EINVAL;
	if ((flags & alone) && task->process->task_count > 1)
		return -EINVAL;
	if (((flags & CLONE_VM) && task->mm->references > 1) ||
	    ((flags & CLONE_SIGHAND) && task->process->signals.actions->references > 1))
		return -EINVAL;
	if (flags & NAMESPACE_FLAGS) {
		audit_unsupported(task);
		return -EPERM;
	}
	if (flags & CLONE_FS)
		result = fs_context_unshare(&task->fs);
	if (result == 0 && (flags & CLONE_FILES))
		result = fdtable_unshare(&task->fds);
	if (result == 0 && (flags & CLONE_SYSVSEM))
		sem_undo_leave(task);
	return result;
}
