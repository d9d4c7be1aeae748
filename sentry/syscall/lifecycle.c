/* clone, exec, exit and wait. */
#include "syscall/handlers.h"

#include "ipc/pidfd.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "process/clone.h"
#include "process/exec.h"
#include "process/wait.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>

#define LEGACY_CLONE_FLAGS 0xffffffffULL
#define WAIT_SELECTORS (__WNOTHREAD | __WCLONE | __WALL)

enum {
	EXIT_CODE_MASK = 0xff
};

long sys_clone(struct task *task, uint64_t flags, uint64_t stack, uaddr_t parent_tid,
	       uaddr_t child_tid, uint64_t tls)
{
	if ((flags & CLONE_PIDFD) && (flags & CLONE_PARENT_SETTID))
		return -EINVAL;
	return task_clone(task, &(struct clone_request){
					.flags = flags & LEGACY_CLONE_FLAGS & ~CSIGNAL,
					.exit_signal = flags & CSIGNAL,
					.stack = stack,
					.tls = tls,
					.parent_tid = parent_tid,
					.child_tid = child_tid,
					.pidfd = parent_tid,
				});
}

static int check_clone_args(struct task *task, const struct clone_args *args)
{
	const uint64_t known = LEGACY_CLONE_FLAGS | CLONE_CLEAR_SIGHAND | CLONE_INTO_CGROUP;

	if ((args->flags & ~known) ||
	    (args->flags & (CLONE_DETACHED | (CSIGNAL & ~CLONE_NEWTIME))) ||
	    args->exit_signal > SIGNAL_COUNT || !args->stack != !args->stack_size ||
	    !args->set_tid != !args->set_tid_size)
		return -EINVAL;
	if ((args->flags & (CLONE_THREAD | CLONE_PARENT)) && args->exit_signal)
		return -EINVAL;
	if (args->set_tid || (args->flags & CLONE_INTO_CGROUP)) {
		audit_unsupported(task);
		return args->set_tid ? -EPERM : -EBADF;
	}
	return 0;
}

long sys_clone3(struct task *task, uaddr_t address, size_t size)
{
	struct clone_args args;
	int result = size < CLONE_ARGS_SIZE_VER0
			     ? -EINVAL
			     : copy_struct_from_guest(task, &args, sizeof(args), address, size);

	if (result == 0)
		result = check_clone_args(task, &args);
	if (result < 0)
		return result;
	return task_clone(task, &(struct clone_request){
					.flags = args.flags,
					.exit_signal = (int)args.exit_signal,
					.stack = args.stack + args.stack_size,
					.tls = args.tls,
					.parent_tid = uaddr(args.parent_tid),
					.child_tid = uaddr(args.child_tid),
					.pidfd = uaddr(args.pidfd),
				});
}

long sys_fork(struct task *task)
{
	return task_clone(task, &(struct clone_request){ .exit_signal = SIGCHLD });
}

long sys_vfork(struct task *task)
{
	return task_clone(task, &(struct clone_request){ .flags = CLONE_VM | CLONE_VFORK,
							 .exit_signal = SIGCHLD });
}

long sys_unshare(struct task *task, uint64_t flags)
{
	return task_unshare(task, flags);
}

long sys_execveat(struct task *task, int dirfd, uaddr_t path, uaddr_t argv, uaddr_t envp,
		  unsigned flags)
{
	char name[PATH_MAX];
	long length = copy_string_from_guest(task, name, path, sizeof(name));

	if (length < 0)
		return length;
	if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
		return -EINVAL;
	return task_execve(task, dirfd, name,
			   (flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW) |
				   (flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0),
			   argv, envp);
}

long sys_execve(struct task *task, uaddr_t path, uaddr_t argv, uaddr_t envp)
{
	return sys_execveat(task, AT_FDCWD, path, argv, envp, 0);
}

long sys_set_tid_address(struct task *task, uaddr_t tid)
{
	task->clear_tid = tid;
	return task_tid(task);
}

long sys_exit(struct task *task, int status)
{
	task->killed = true;
	task->exit_status = W_EXITCODE(status & EXIT_CODE_MASK, 0);
	return 0;
}

long sys_exit_group(struct task *task, int status)
{
	process_terminate(task->process, W_EXITCODE(status & EXIT_CODE_MASK, 0));
	return 0;
}

static struct pid *find_group(struct task *task, pid_t number)
{
	return number ? pid_find(task->pid->space, number) : task->process->group;
}

long sys_wait4(struct task *task, int pid, uaddr_t status, unsigned options, uaddr_t usage)
{
	struct wait_request request = { .options = options | WEXITED };
	struct wait_report report;

	if (options & ~(WNOHANG | WUNTRACED | WCONTINUED | WAIT_SELECTORS))
		return -EINVAL;
	if (pid == INT_MIN)
		return -ESRCH;
	if (pid != -1) {
		request.which = pid > 0 ? WAIT_FOR_PID : WAIT_FOR_GROUP;
		request.pid = pid > 0 ? pid_find(task->pid->space, pid) : find_group(task, -pid);
	}

	int result = wait_for_child(task, &request, &report);
	if (result < 0 || !report.info.si_pid)
		return result;

	int code = wait_status_of(&report.info);
	if ((status.value && copy_to_guest(task, status, &code, sizeof(code)) < 0) ||
	    (usage.value && copy_to_guest(task, usage, &report.usage, sizeof(report.usage)) < 0))
		return -EFAULT;
	return report.info.si_pid;
}

static int select_children(struct task *task, int type, int id, struct wait_request *request)
{
	if (type == P_ALL)
		return 0;
	if (id < (type == P_PID) || (type != P_PID && type != P_PGID && type != P_PIDFD))
		return -EINVAL;
	request->which = type == P_PGID ? WAIT_FOR_GROUP : WAIT_FOR_PID;
	if (type != P_PIDFD) {
		request->pid = find_group(task, id);
		return 0;
	}

	const struct file *file = fdtable_peek(task->fds, id);
	request->pid = file ? pidfd_pid(file) : NULL;
	if (!request->pid)
		return -EBADF;
	if (file->flags & O_NONBLOCK)
		request->options |= WNOHANG;
	return 0;
}

long sys_waitid(struct task *task, int type, int id, uaddr_t info, unsigned options, uaddr_t usage)
{
	const unsigned changes = WEXITED | WSTOPPED | WCONTINUED;
	struct wait_request request = { .options = options };
	struct wait_report report;

	if ((options & ~(changes | WNOHANG | WNOWAIT | WAIT_SELECTORS)) || !(options & changes))
		return -EINVAL;

	int result = select_children(task, type, id, &request);
	if (result == 0)
		result = wait_for_child(task, &request, &report);
	if (result < 0)
		return result;
	if (!report.info.si_pid && !(options & WNOHANG))
		return -EAGAIN;
	if (usage.value && report.info.si_pid &&
	    copy_to_guest(task, usage, &report.usage, sizeof(report.usage)) < 0)
		return -EFAULT;
	return info.value ? copy_to_guest(task, info, &report.info, offsetof(siginfo_t, si_utime))
			  : 0;
}
