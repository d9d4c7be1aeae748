/* prctl(), a drawer of unrelated settings, and seccomp(), which grew out of it. */
#include "syscall/handlers.h"

#include <linux/prctl.h>
#include <linux/securebits.h>
#include <string.h>

#include "kernel/cred_change.h"
#include "kernel/identity.h"
#include "kernel/uaccess.h"
#include "mm/mm.h"
#include "process/filter.h"

#define OPTION_GET_AUXV 0x41555856

/* arg2 to arg5, under the manual's names. */
struct arguments {
	uint64_t arg2, arg3, arg4, arg5;
};

static bool unused_after_3(const struct arguments *args)
{
	return args->arg4 == 0 && args->arg5 == 0;
}

static bool unused_after_2(const struct arguments *args)
{
	return args->arg3 == 0 && unused_after_3(args);
}

static bool all_unused(const struct arguments *args)
{
	return args->arg2 == 0 && unused_after_2(args);
}

static long put_int(struct task *task, uint64_t address, int value)
{
	return copy_to_guest(task, uaddr(address), &value, sizeof(value));
}

static long has_cap(uint64_t set, uint64_t cap)
{
	return cap > CRED_CAP_LAST ? -EINVAL : (set & CRED_CAP(cap)) != 0;
}

/* Each of the next three serves some options, and gives -ENOSYS for the rest. */
static long control_cred(struct task *task, int option, const struct arguments *args)
{
	struct cred cred = *task->cred;

	switch (option) {
	case PR_CAPBSET_READ:
		return has_cap(cred.cap_bounding, args->arg2);
	case PR_CAPBSET_DROP:
		return cred_drop_bounding(&cred, args->arg2) ?: task_adopt_cred(task, &cred);
	case PR_GET_SECUREBITS:
		return cred.securebits;
	case PR_SET_SECUREBITS:
		return cred_set_securebits(&cred, args->arg2) ?: task_adopt_cred(task, &cred);
	case PR_GET_KEEPCAPS:
		return (cred.securebits & SECBIT_KEEP_CAPS) != 0;
	case PR_SET_KEEPCAPS:
		return cred_set_keep_caps(&cred, args->arg2) ?: task_adopt_cred(task, &cred);
	case PR_GET_NO_NEW_PRIVS:
		return all_unused(args) ? cred.no_new_privs : -EINVAL;
	case PR_SET_NO_NEW_PRIVS:
		cred.no_new_privs = true;
		return args->arg2 == 1 && unused_after_2(args) ? task_adopt_cred(task, &cred)
							       : -EINVAL;
	case PR_CAP_AMBIENT:
		if (!unused_after_3(args))
			return -EINVAL;
		if (args->arg2 == PR_CAP_AMBIENT_IS_SET)
			return has_cap(cred.cap_ambient, args->arg3);
		return cred_change_ambient(&cred, args->arg2, args->arg3)
			       ?: task_adopt_cred(task, &cred);
	default:
		return -ENOSYS;
	}
}

static long get_auxv(struct task *task, const struct arguments *args)
{
	const struct mm_layout *layout = &task->mm->layout;
	size_t size = MIN(args->arg3, sizeof(layout->auxv));

	if (!unused_after_3(args))
		return -EINVAL;
	if (size > 0 && copy_to_guest(task, uaddr(args->arg2), layout->auxv, size) < 0)
		return -EFAULT;
	return sizeof(layout->auxv);
}

static long control_process(struct task *task, int option, const struct arguments *args)
{
	struct process *process = task->process;

	switch (option) {
	case PR_GET_DUMPABLE:
		return !process->undumpable;
	case PR_SET_DUMPABLE:
		if (args->arg2 > 1)
			return -EINVAL;
		process->undumpable = !args->arg2;
		return 0;
	case PR_GET_CHILD_SUBREAPER:
		return put_int(task, args->arg2, process->child_subreaper);
	case PR_SET_CHILD_SUBREAPER:
		process->child_subreaper = args->arg2;
		return 0;
	case PR_GET_THP_DISABLE:
		return all_unused(args) ? process->thp_disabled : -EINVAL;
	case PR_SET_THP_DISABLE:
		if (!unused_after_2(args))
			return -EINVAL;
		process->thp_disabled = args->arg2;
		return 0;
	case PR_GET_TIMING:
		return PR_TIMING_STATISTICAL;
	case PR_SET_TIMING:
		return args->arg2 == PR_TIMING_STATISTICAL ? 0 : -EINVAL;
	case OPTION_GET_AUXV:
		return get_auxv(task, args);
	default:
		return -ENOSYS;
	}
}

static long set_comm(struct task *task, uaddr_t from)
{
	char name[TASK_COMM_SIZE] = "";

	if (copy_string_from_guest(task, name, from, sizeof(name) - 1) == -EFAULT)
		return -EFAULT;
	strncpy(task->comm, name, sizeof(task->comm));
	return 0;
}

static long control_task(struct task *task, int option, const struct arguments *args)
{
	switch (option) {
	case PR_GET_NAME:
		return copy_to_guest(task, uaddr(args->arg2), task->comm, sizeof(task->comm));
	case PR_SET_NAME:
		return set_comm(task, uaddr(args->arg2));
	case PR_GET_PDEATHSIG:
		return put_int(task, args->arg2, task->parent_death_signal);
	case PR_SET_PDEATHSIG:
		if (args->arg2 > SIGNAL_COUNT)
			return -EINVAL;
		task->parent_death_signal = (int)args->arg2;
		return 0;
	case PR_GET_TIMERSLACK:
		return (long)MIN(task->sched.timer_slack, INT64_MAX);
	case PR_SET_TIMERSLACK:
		task->sched.timer_slack = args->arg2 ?: task->sched.default_timer_slack;
		return 0;
	case PR_GET_TID_ADDRESS:
		return copy_to_guest(task, uaddr(args->arg2), &task->clear_tid, sizeof(uaddr_t));
	case PR_GET_TSC:
		return put_int(task, args->arg2, PR_TSC_ENABLE);
	case PR_GET_SECCOMP:
		return seccomp_mode(task->seccomp);
	case PR_SET_SECCOMP:
		if (args->arg2 == SECCOMP_MODE_FILTER)
			return filter_set_program(task, 0, uaddr(args->arg3));
		return args->arg2 == SECCOMP_MODE_STRICT ? filter_set_strict(task) : -EINVAL;
	default:
		return -ENOSYS;
	}
}

long sys_prctl(struct task *task, int option, uint64_t arg2, uint64_t arg3, uint64_t arg4,
	       uint64_t arg5)
{
	const struct arguments args = { arg2, arg3, arg4, arg5 };
	long result = control_cred(task, option, &args);

	if (result == -ENOSYS)
		result = control_task(task, option, &args);
	if (result == -ENOSYS)
		result = control_process(task, option, &args);
	if (result != -ENOSYS)
		return result;
	audit_unsupported(task);
	return -EINVAL;
}

static long action_is_available(struct task *task, uaddr_t from)
{
	uint32_t action;

	if (copy_from_guest(task, &action, from, sizeof(action)) < 0)
		return -EFAULT;

	switch (action) {
	case SECCOMP_RET_KILL_PROCESS:
	case SECCOMP_RET_KILL_THREAD:
	case SECCOMP_RET_TRAP:
	case SECCOMP_RET_ERRNO:
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_LOG:
	case SECCOMP_RET_ALLOW:
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

long sys_seccomp(struct task *task, unsigned operation, unsigned flags, uaddr_t args)
{
	switch (operation) {
	case SECCOMP_SET_MODE_STRICT:
		return flags == 0 && args.value == 0 ? filter_set_strict(task) : -EINVAL;
	case SECCOMP_SET_MODE_FILTER:
		return filter_set_program(task, flags, args);
	case SECCOMP_GET_ACTION_AVAIL:
		return flags == 0 ? action_is_available(task, args) : -EINVAL;
	default:
		return -EINVAL;
	}
}
