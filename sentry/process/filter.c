#include "process/filter.h"

#include "kernel/charge.h"
#include "kernel/identity.h"
#include "kernel/lend.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "mm/mm.h"
#include "platform/filter.h"
#include "platform/registers.h"
#include "process/ptrace.h"

#define CODE_SECCOMP 1 /* si_code of SIGSYS */
#define KNOWN_FLAGS                                                                              \
	(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH | SECCOMP_FILTER_FLAG_LOG | \
	 SECCOMP_FILTER_FLAG_SPEC_ALLOW)

void filter_watch(struct task *task)
{
	for (int number = 0; number < SCOPE_SYSCALLS; number++) {
		if (guest_filter_is_direct(number) &&
		    !seccomp_always_allows(task->seccomp, number)) {
			mm_watch(task);
			return;
		}
	}
}

int filter_install(struct task *task, const struct sock_filter *code, size_t length)
{
	int result = seccomp_push(&task->seccomp, code, length);

	if (result == 0)
		filter_watch(task);
	return result;
}

long filter_set_strict(struct task *task)
{
	int result = task->seccomp ? -EINVAL : seccomp_push_strict(&task->seccomp);

	if (result == 0)
		filter_watch(task);
	return result;
}

/* A sibling that has a filter of its own, and so cannot take on the task's. */
static struct task *find_divergent(const struct task *task)
{
	list_for_each(struct task, sibling, &task->process->tasks, sibling)
		if (!seccomp_contains(task->seccomp, sibling->seccomp))
			return sibling;
	return NULL;
}

static void share_with_siblings(struct task *task)
{
	list_for_each(struct task, sibling, &task->process->tasks, sibling) {
		struct cred cred = *sibling->cred;

		if (sibling == task || sibling->killed)
			continue;
		lend_forbid(sibling);
		seccomp_put(sibling->seccomp);
		sibling->seccomp = seccomp_get(task->seccomp);
		cred.no_new_privs |= task->cred->no_new_privs;
		if (task_adopt_cred(sibling, &cred) < 0)
			process_terminate(task->process, SIGKILL);
	}
}

long filter_set_program(struct task *task, unsigned flags, uaddr_t program)
{
	struct sock_fprog header;

	if (flags & ~KNOWN_FLAGS)
		return -EINVAL;
	if (copy_from_guest(task, &header, program, sizeof(header)) < 0)
		return -EFAULT;
	if (header.len == 0 || header.len > BPF_MAXINSNS)
		return -EINVAL;
	if (!task->cred->no_new_privs && !cred_capable(task->cred, CAP_SYS_ADMIN))
		return -EACCES;
	if (!header.filter)
		return -EINVAL;

	AUTO(charged_free) struct sock_filter *code = charged_alloc(header.len * sizeof(*code));
	if (!code)
		return -ENOMEM;
	if (copy_from_guest(task, code, uaddr((uintptr_t)header.filter),
			    header.len * sizeof(*code)))
		return -EFAULT;

	const struct task *divergent =
		flags & SECCOMP_FILTER_FLAG_TSYNC ? find_divergent(task) : NULL;
	if (divergent)
		return flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : task_tid(divergent);

	int result = filter_install(task, code, header.len);
	if (result == 0 && (flags & SECCOMP_FILTER_FLAG_TSYNC))
		share_with_siblings(task);
	return result;
}

/* Suspends. The call's own `ip` is free, but names the stub if that carried it. */
static uint64_t call_address(struct task *task)
{
	return regs_ip(thread_regs(task->thread));
}

static uint32_t judge(struct task *task)
{
	bool needs_address = seccomp_reads_address(task->seccomp) &&
			     !seccomp_always_allows(task->seccomp, (int)task->call.number);
	struct seccomp_data data = {
		.nr = (int)task->call.number,
		.arch = task->call.arch,
		.instruction_pointer = needs_address ? call_address(task) : task->call.ip,
	};

	for (int i = 0; i < CALL_ARGS; i++)
		data.args[i] = task->call.args[i];
	return seccomp_run(task->seccomp, &data);
}

static void raise_trap(struct task *task, int data)
{
	siginfo_t info = { .si_signo = SIGSYS, .si_code = CODE_SECCOMP, .si_errno = data };

	info.si_call_addr = (void *)call_address(task);
	info.si_syscall = (int)task->call.number;
	info.si_arch = task->call.arch;
	signal_force(task, &info);
}

static void kill_offender(struct task *task, uint32_t action)
{
	int signo = seccomp_mode(task->seccomp) == SECCOMP_MODE_STRICT ? SIGKILL : SIGSYS;

	if (action != SECCOMP_RET_KILL_THREAD || task->process->task_count == 1) {
		process_terminate(task->process, signo);
		return;
	}
	task->killed = true;
	task->exit_status = signo;
	task_poke(task);
}

bool filter_admit(struct task *task, long *result)
{
	uint32_t verdict = judge(task);

	*result = -ENOSYS;
	if ((verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE) {
		if (!task->tracee || !ptrace_filter_stop(task, verdict & SECCOMP_RET_DATA, result))
			return false;

		/* The tracer may have made it another call. */
		verdict = judge(task);
	}

	switch (verdict & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
	case SECCOMP_RET_TRACE:
		return true;
	case SECCOMP_RET_USER_NOTIF:
		break;
	case SECCOMP_RET_ERRNO:
		*result = -(long)MIN(verdict & SECCOMP_RET_DATA, ERRNO_MAX);
		break;
	case SECCOMP_RET_TRAP:
		raise_trap(task, (int)(verdict & SECCOMP_RET_DATA));
		*result = task->call.number; /* the handler finds the registers as they were */
		break;
	default:
		kill_offender(task, verdict & SECCOMP_RET_ACTION_FULL);
	}
	audit_deny(task, "seccomp");
	return false;
}
