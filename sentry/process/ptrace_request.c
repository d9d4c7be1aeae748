/* The tracer's side of ptrace. Apart from attaching, requests work on a stopped tracee. */
#include "process/ptrace.h"

#include <elf.h>
#include <string.h>

#include "kernel/inspect.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "mm/mm.h"
#include "platform/native.h"
#include "platform/registers.h"
#include "process/tracee.h"
#include "process/tracee_registers.h"

static int check_options(uint64_t options)
{
	if (options & ~(uint64_t)PTRACE_O_MASK)
		return -EINVAL;
	return options & PTRACE_O_SUSPEND_SECCOMP ? -EPERM : 0;
}

static long trace_me(struct task *task)
{
	struct task *parent = task->process->parent ? task->process->parent_task : NULL;

	if (task->tracee || !parent || parent->state == TASK_DEAD || parent->killed ||
	    !scope_may_inspect(parent->process->scope, task->process->scope))
		return -EPERM;
	if ((task->cred->cap_permitted & ~parent->cred->cap_permitted) &&
	    !cred_capable(parent->cred, CAP_SYS_PTRACE))
		return -EPERM;

	int result = tracee_attach(task, parent, 0, false);
	if (result < 0)
		return result;

	/* The parent did not ask for this, and may shed its privilege next. The child's counts. */
	task->tracee->privileged = cred_capable(task->cred, CAP_SYS_PTRACE);
	mm_watch(task);
	return 0;
}

/* A task that job control had stopped is in a tracing stop by the time the attachment returns. */
static void await_trace_stop(struct task *task, struct task *target)
{
	AUTO(pid_put) struct pid *pid = pid_get(target->pid);
	int64_t deadline = clock_now() + NS_PER_SECOND;

	while (pid->task && pid->task->tracee && !pid->task->trace_stopped &&
	       task_wait(task, &task->process->child_changed, WAIT_ANY, deadline) == 0)
		continue;
}

static long attach(struct task *task, struct task *target, bool seize, uint64_t address,
		   uint64_t options)
{
	int result = seize ? check_options(options) : 0;

	if (seize && (address != 0 || result == -EINVAL))
		return -EIO;
	if (result < 0 || target->process == task->process || target->tracee ||
	    target->state == TASK_DEAD || target->killed ||
	    !task_may_inspect(task, target, INSPECT_REAL_IDS))
		return -EPERM;

	result = tracee_attach(target, task, seize ? options : 0, seize);
	if (result < 0)
		return result;
	mm_watch(target);
	if (!seize) {
		siginfo_t stop = signal_from_kernel(SIGSTOP);

		signal_send_task(target, &stop);
	}
	task_poke(target);
	if (target->state == TASK_STOPPED)
		await_trace_stop(task, target);
	return 0;
}

static long access_word(struct task *task, struct task *target, bool write, uint64_t address,
			uint64_t data)
{
	uint64_t word = data;

	if (target->process->undumpable && ptrace_restrains(target))
		return -EIO;
	if (guest_force(target, write, &word, uaddr(address), sizeof(word)) != sizeof(word))
		return -EIO;
	return write ? 0 : copy_to_guest(task, uaddr(data), &word, sizeof(word));
}

static long access_whole_set(struct task *task, struct tracee *tracee, bool write, uint64_t type,
			     uint64_t buffer)
{
	size_t size = SIZE_MAX;

	return tracee_access_set(task, tracee, write, type, uaddr(buffer), &size);
}

static long access_set_by_vector(struct task *task, struct tracee *tracee, bool write,
				 uint64_t type, uaddr_t vector)
{
	struct {
		uaddr_t base;
		size_t size;
	} part;

	if (copy_from_guest(task, &part, vector, sizeof(part)) < 0)
		return -EFAULT;
	if (part.size % sizeof(uint64_t) != 0)
		return -EINVAL;
	return tracee_access_set(task, tracee, write, type, part.base, &part.size)
		       ?: copy_to_guest(task, vector, &part, sizeof(part));
}

static long access_signal(struct task *task, struct tracee *tracee, bool write, uaddr_t buffer)
{
	if (!tracee->has_info)
		return -EINVAL;
	if (write)
		return copy_from_guest(task, &tracee->info, buffer, sizeof(tracee->info));
	return copy_to_guest(task, buffer, &tracee->info, sizeof(tracee->info));
}

static long access_mask(struct task *task, struct task *target, bool write, uint64_t size,
			uaddr_t buffer)
{
	uint64_t mask = target->signals.blocked;

	if (size != sizeof(mask))
		return -EINVAL;
	if (!write)
		return copy_to_guest(task, buffer, &mask, sizeof(mask));
	if (copy_from_guest(task, &mask, buffer, sizeof(mask)) < 0)
		return -EFAULT;
	signal_set_mask(target, mask & ~SIGNALS_UNBLOCKABLE);
	return 0;
}

static long put_call_info(struct task *task, const struct tracee *tracee, size_t room, uaddr_t to)
{
	const struct user_regs_struct *regs = tracee->regs;
	struct __ptrace_syscall_info info;
	size_t size = offsetof(struct __ptrace_syscall_info, entry);

	memset(&info, 0, sizeof(info));
	info.op = tracee->call_phase;
	info.arch = NATIVE_AUDIT_ARCH;
	info.instruction_pointer = regs_ip(regs);
	info.stack_pointer = regs_sp(regs);
	if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
		info.exit.rval = regs_result(regs);
		info.exit.is_error = info.exit.rval < 0 && info.exit.rval >= -ERRNO_MAX;
		size += sizeof(info.exit.rval) + sizeof(info.exit.is_error);
	} else if (info.op != PTRACE_SYSCALL_INFO_NONE) {
		info.entry.nr = regs_call_number(regs);
		regs_call_args(regs, info.entry.args);
		size += sizeof(info.entry);
	}
	if (info.op == PTRACE_SYSCALL_INFO_SECCOMP) {
		info.seccomp.ret_data = tracee->message;
		size += sizeof(info.seccomp.ret_data);
	}
	return copy_to_guest(task, to, &info, MIN(size, room)) ?: (long)size;
}

static long resume(struct tracee *tracee, long request, uint64_t signo)
{
	if (signo > SIGNAL_COUNT)
		return -EIO;
	if (request == PTRACE_DETACH) {
		tracee_detach(tracee, (int)signo);
		return 0;
	}
	tracee->stops_at_calls = request == PTRACE_SYSCALL;
	tracee->steps = request == PTRACE_SINGLESTEP;
	tracee_resume(tracee, (int)signo);
	return 0;
}

static long start_listening(struct tracee *tracee)
{
	if (!tracee->seized || tracee->report.si_status >> EVENT_SHIFT != PTRACE_EVENT_STOP)
		return -EIO;
	tracee->listens = true;
	fiber_wake(tracee->task->fiber);
	return 0;
}

static long set_options(struct tracee *tracee, uint64_t options)
{
	int result = check_options(options);

	if (result == 0)
		tracee->options = options;
	return result;
}

static long serve_stopped(struct task *task, struct tracee *tracee, long request, uint64_t address,
			  uint64_t data)
{
	switch (request) {
	case PTRACE_PEEKTEXT:
	case PTRACE_PEEKDATA:
	case PTRACE_POKETEXT:
	case PTRACE_POKEDATA:
		return access_word(task, tracee->task, request >= PTRACE_POKETEXT, address, data);
	case PTRACE_PEEKUSER:
	case PTRACE_POKEUSER:
		return tracee_access_user_area(task, tracee, request == PTRACE_POKEUSER, address,
					       data);
	case PTRACE_GETREGS:
	case PTRACE_SETREGS:
		return access_whole_set(task, tracee, request == PTRACE_SETREGS, NT_PRSTATUS, data);
	case PTRACE_GETFPREGS:
	case PTRACE_SETFPREGS:
		return access_whole_set(task, tracee, request == PTRACE_SETFPREGS, NT_PRFPREG,
					data);
	case PTRACE_GETREGSET:
	case PTRACE_SETREGSET:
		return access_set_by_vector(task, tracee, request == PTRACE_SETREGSET, address,
					    uaddr(data));
	case PTRACE_GETSIGINFO:
	case PTRACE_SETSIGINFO:
		return access_signal(task, tracee, request == PTRACE_SETSIGINFO, uaddr(data));
	case PTRACE_GETSIGMASK:
	case PTRACE_SETSIGMASK:
		return access_mask(task, tracee->task, request == PTRACE_SETSIGMASK, address,
				   uaddr(data));
	case PTRACE_GETEVENTMSG:
		return copy_to_guest(task, uaddr(data), &tracee->message, sizeof(tracee->message));
	case PTRACE_GET_SYSCALL_INFO:
		return put_call_info(task, tracee, address, uaddr(data));
	case PTRACE_SETOPTIONS:
		return set_options(tracee, data);
	case PTRACE_LISTEN:
		return start_listening(tracee);
	case PTRACE_CONT:
	case PTRACE_SYSCALL:
	case PTRACE_SINGLESTEP:
	case PTRACE_DETACH:
		return resume(tracee, request, data);
	default:
		audit_unsupported(task);
		return -EIO;
	}
}

long ptrace_request(struct task *task, long request, pid_t pid, uint64_t address, uint64_t data)
{
	if (request == PTRACE_TRACEME)
		return trace_me(task);

	struct task *target = task_find(task, pid);
	if (!target)
		return -ESRCH;
	if (request == PTRACE_ATTACH || request == PTRACE_SEIZE)
		return attach(task, target, request == PTRACE_SEIZE, address, data);

	struct tracee *tracee = target->tracee;
	if (!tracee || tracee->tracer != task)
		return -ESRCH;
	if (request == PTRACE_KILL) {
		process_terminate(target->process, SIGKILL);
		return 0;
	}
	if (request == PTRACE_INTERRUPT) {
		if (!tracee->seized)
			return -EIO;
		tracee->interrupted = true;
		task_poke(target);
		return 0;
	}
	if (!target->trace_stopped || tracee->listens || target->killed)
		return -ESRCH;
	return serve_stopped(task, tracee, request, address, data);
}
