/* From a call's number to its handler, past everything that may refuse it. Every lane ends here. */
#include "syscall/dispatch.h"

#include "kernel/scope.h"
#include "kernel/tally.h"
#include "platform/native.h"
#include "process/filter.h"
#include "process/ptrace.h"
#include "syscall/ahead.h"
#include "syscall/decode.h"
#include "syscall/handlers.h"
#include "syscall/table.h"

#define ROW_ARGUMENT(index, kind, type, convert, name, names) , convert(args[index])
#define SYSCALL(name, support, class, arguments, ...)                           \
	static long call_##name(struct task *task, UNUSED const uint64_t *args) \
	{                                                                       \
		return sys_##name(task ROW_EACH(ROW_ARGUMENT, arguments));      \
	}
#define REFUSED(name, reason, ...)
#include "syscall/rows.h"

static long (*const handlers[SYSCALL_LIMIT])(struct task *task, const uint64_t *args) = {
#define SYSCALL(name, support, class, arguments, ...) [__NR_##name] = call_##name,
#define REFUSED(name, reason, ...)
#include "syscall/rows.h" /* NOLINT(readability-duplicate-include) */
};

static long run_handler(struct task *task)
{
	const struct call *call = &task->call;
	uint64_t number = call->number;

	if (call->arch != NATIVE_AUDIT_ARCH || number >= SYSCALL_LIMIT || !handlers[number]) {
		audit_unsupported(task);
		return -ENOSYS;
	}
	if (scope_denies_syscall(task->process->scope, number)) {
		const char *name = syscall_by_number(call->number)->name;

		audit_deny(task, "deny-syscall %s", name);
		tally_refuse(task->process->scope->tally, REFUSAL_SYSCALL, name, true,
			     "remove --deny-syscall %s", name);
		return -EPERM;
	}
	ahead_call_begins(task);

	long result = handlers[number](task, call->args);
	ahead_call_ends(task, result);
	return result;
}

long dispatch_call(struct task *task)
{
	long result = -ENOSYS;
	bool runs = !task->tracee || ptrace_call_enters(task, &result);

	decode_call_begin(task);
	if (runs && task->seccomp)
		runs = filter_admit(task, &result);
	if (runs)
		result = run_handler(task);
	decode_call_end(task, result);
	return task->tracee && !task->killed ? ptrace_call_leaves(task, result) : result;
}
