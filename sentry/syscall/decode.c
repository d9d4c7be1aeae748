#include "syscall/decode.h"

#include <fcntl.h>
#include <limits.h>
#include <seccomp.h>
#include <string.h>

#include "base/auto.h"
#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/tally.h"
#include "kernel/wait.h"
#include "platform/native.h"
#include "syscall/decode_args.h"
#include "syscall/numbers.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"

/* NULL for a call outside the vetted set. */
static const struct syscall *row_of(const struct task *task)
{
	const struct syscall *row = syscall_by_number(task->call.number);

	return row && row->support != SYSCALL_REFUSED && task->call.arch == NATIVE_AUDIT_ARCH
		       ? row
		       : NULL;
}

static bool is_exit(const struct task *task)
{
	return task->call.number == __NR_exit || task->call.number == __NR_exit_group;
}

static bool is_exec(const struct task *task)
{
	return task->call.number == __NR_execve || task->call.number == __NR_execveat;
}

static bool is_error(long result)
{
	return result < 0 && result >= -ERRNO_MAX;
}

static struct audit_record *record_begin(enum audit_type type, const struct task *task)
{
	struct audit_record *record = audit_begin(type);

	audit_record_string(record, "container", task_container(task)->id);
	if (task->process->scope->exec_id)
		audit_record_unsigned(record, "exec", task->process->scope->exec_id);
	audit_record_string(record, "call", tally_name(task->process->scope->tally));
	audit_record_signed(record, "pid", task_pid(task));
	audit_record_signed(record, "tid", task_tid(task));
	audit_record_bytes(record, "comm", task->comm, strnlen(task->comm, sizeof(task->comm)));
	return record;
}

static void add_effect(struct audit_record *record, const struct task *task, const char *effect)
{
	audit_record_string(record, "effect", effect);
	if (task->process->parent)
		audit_record_signed(record, "ppid", task->process->parent->pid->number);
}

static const char *effect_of(const struct decoding *call)
{
	switch (call->row->audit_class) {
	case AUDIT_PROCESS:
		if (is_exec(call->task))
			return "exec";
		return is_exit(call->task) ? "exit" : "process";
	case AUDIT_OPEN:
		return decode_open_flags(call) & (O_ACCMODE | O_CREAT | O_TRUNC) ? "change"
										 : "open";
	case AUDIT_CHANGE:
		return "change";
	case AUDIT_NETWORK:
		return "network";
	default:
		return NULL;
	}
}

/* Returns the length, or a negative errno. */
static int format_descriptor(struct task *task, int fd, char *text, size_t size)
{
	if (!task->fs || !task->fds)
		return -ESRCH;
	if (fd == AT_FDCWD)
		return path_format(&task->fs->cwd, &task->fs->root, text, size);

	struct file *file = fdtable_peek(task->fds, fd);
	return file ? file_format_path(task, file, text, size) : -EBADF;
}

/* Adds `name`, behind the path of `dirfd` if it is relative. Nothing is looked up again: the
 * file may be gone, and another may have its name. */
static void add_path(struct audit_record *record, struct task *task, int dirfd, const char *name,
		     size_t length)
{
	static char text[2 * PATH_MAX + 1];
	const char *resolved = audit_name_find(&task->audit, dirfd, name, length);

	if (resolved) {
		audit_record_string(record, NULL, resolved);
		return;
	}

	int used = length && name[0] == '/' ? -1 : format_descriptor(task, dirfd, text, PATH_MAX);
	if (used < 0) {
		if (length)
			audit_record_bytes(record, NULL, name, length);
		return;
	}
	while (length && name[0] == '.' && (length == 1 || name[1] == '/')) {
		do {
			name++;
			length--;
		} while (length && name[0] == '/');
	}
	if (length && used > 1)
		text[used++] = '/';
	length = MIN(length, PATH_MAX);
	memcpy(text + used, name, length);
	audit_record_bytes(record, NULL, text, used + length);
}

static bool has_path(const struct syscall *row)
{
	for (size_t i = 0; row->arguments[i].kind != ARGUMENT_NONE; i++)
		if (row->arguments[i].kind == ARGUMENT_PATH)
			return true;
	return false;
}

static void add_named_paths(const struct decoding *call)
{
	const struct syscall_argument *arguments = call->row->arguments;

	for (size_t i = 0; arguments[i].kind != ARGUMENT_NONE; i++) {
		if (arguments[i].kind != ARGUMENT_PATH)
			continue;

		bool has_dirfd = i > 0 && arguments[i - 1].kind == ARGUMENT_FD;
		size_t length = 0;
		const char *name = decode_string(call, i, &length);
		if (name || (has_dirfd && !call->task->call.args[i]))
			add_path(call->record, call->task,
				 has_dirfd ? (int)call->task->call.args[i - 1] : AT_FDCWD,
				 name ? name : "", length);
	}
}

/* The files that the call was about. For an open, that is where its symbolic links led. */
static void add_paths(const struct decoding *call, long result)
{
	const struct syscall *row = call->row;
	bool by_name = has_path(row);

	if (!by_name && (row->audit_class != AUDIT_CHANGE || row->arguments[0].kind != ARGUMENT_FD))
		return;

	audit_record_array(call->record, "paths");
	if (!by_name)
		add_path(call->record, call->task, (int)call->task->call.args[0], "", 0);
	else if (row->audit_class == AUDIT_OPEN && call->returned)
		add_path(call->record, call->task, (int)result, "", 0);
	else
		add_named_paths(call);
	audit_record_close(call->record);
}

static void add_vetted_call(const struct decoding *call, long result)
{
	const char *effect = effect_of(call);

	audit_record_string(call->record, "syscall", call->row->name);
	decode_arguments(call);
	if (effect || call->task->audit.verdict != AUDIT_VERDICT_ALLOW)
		add_paths(call, result);
	if (effect)
		add_effect(call->record, call->task, effect);
}

static void add_other_call(struct audit_record *record, const struct call *call)
{
	static const char *const keys[CALL_ARGS] = {
		"arg0", "arg1", "arg2", "arg3", "arg4", "arg5"
	};
	bool native = call->arch == NATIVE_AUDIT_ARCH;
	const struct syscall *row = native ? syscall_by_number(call->number) : NULL;
	AUTO(free) char *name = NULL;

	if (!row && call->number >= 0 && call->number < SYSCALL_LIMIT)
		name = seccomp_syscall_resolve_num_arch(call->arch, (int)call->number);
	audit_record_string(record, "syscall", row ? row->name : name ?: "unknown");
	audit_record_signed(record, "number", call->number);
	if (!native)
		audit_record_string(record, "arch", foreign_entry_name(call->arch));

	audit_record_object(record, "args");
	for (size_t i = 0; i < CALL_ARGS; i++)
		audit_record_address(record, keys[i], call->args[i]);
	audit_record_close(record);
}

static const char *errno_name(long result)
{
	/* Which of the restart codes it was is the sentry's own business. */
	return result_is_restart(result) ? "ERESTARTSYS" : strerrorname_np((int)-result) ?: "EUNKNOWN";
}

static bool returns_address(int64_t number)
{
	return number == __NR_mmap || number == __NR_mremap || number == __NR_brk ||
	       number == __NR_shmat;
}

static void add_result(struct audit_record *record, int64_t number, long result)
{
	if (is_error(result)) {
		audit_record_signed(record, "ret", -1);
		audit_record_string(record, "errno", errno_name(result));
	} else if (returns_address(number)) {
		audit_record_address(record, "ret", result);
	} else {
		audit_record_signed(record, "ret", result);
	}
}

static void record_send(struct audit_record *record, const struct audit_call *marks)
{
	static const char *const verdicts[] = {
		[AUDIT_VERDICT_ALLOW] = "allow",
		[AUDIT_VERDICT_DENY] = "deny",
		[AUDIT_VERDICT_UNSUPPORTED] = "unsupported",
	};

	audit_record_string(record, "verdict", verdicts[marks->verdict]);
	audit_record_string(record, "rule", marks->rule);
	record->header.ticket = marks->ticket;
	audit_send(record);
}

static struct audit_record *record_call(enum audit_type type, struct task *task, long result)
{
	struct decoding call = {
		.task = task,
		.row = row_of(task),
		.record = record_begin(type, task),
		.returned = !is_error(result),
	};

	if (call.row)
		add_vetted_call(&call, result);
	else
		add_other_call(call.record, &task->call);
	return call.record;
}

static void announce(struct task *task)
{
	static uint64_t tickets;

	task->audit.announce = NULL;
	task->audit.ticket = ++tickets;
	record_send(record_call(AUDIT_TYPE_BLOCKED, task, -EINPROGRESS), &task->audit);
}

static bool is_in_scope(const struct syscall *row)
{
	return audit_scope() == AUDIT_SCOPE_ALL || !row || row->audit_class >= AUDIT_PROCESS;
}

void decode_call_begin(struct task *task)
{
	if (audit_scope() == AUDIT_SCOPE_NONE)
		return;

	/* Any call may yet be refused, and then its record needs the copies. */
	task->keep_copies = true;
	audit_call_reset(&task->audit);
	if (is_in_scope(row_of(task)))
		task->audit.announce = announce;
}

void decode_call_end(struct task *task, long result)
{
	if (audit_scope() == AUDIT_SCOPE_NONE)
		return;

	const struct syscall *row = row_of(task);
	if (!row)
		audit_unsupported(task);
	if (is_in_scope(row) || task->audit.verdict != AUDIT_VERDICT_ALLOW) {
		struct audit_record *record = record_call(AUDIT_TYPE_SYSCALL, task, result);
		bool exited = row && is_exit(task) && task->audit.verdict == AUDIT_VERDICT_ALLOW;

		if (!exited && task->killed && (result_is_restart(result) || result == -EINTR))
			audit_record_true(record, "unfinished");
		else if (!exited)
			add_result(record, task->call.number, result);
		record_send(record, &task->audit);
	}
	audit_call_reset(&task->audit);
	task->keep_copies = false;
	buffer_clear(&task->copies);
}

void decode_spawn(struct task *task, const char *path, char *const *argv, long result)
{
	if (audit_scope() == AUDIT_SCOPE_NONE)
		return;

	/* Setting the process up may have met a rule too, as in looking for its home folder. */
	if (result == 0)
		audit_call_reset(&task->audit);

	struct audit_record *record = record_begin(AUDIT_TYPE_SYSCALL, task);
	audit_record_string(record, "syscall", "execve");
	audit_record_object(record, "args");
	audit_record_string(record, "path", path);
	audit_record_array(record, "argv");
	for (size_t i = 0; argv[i] && !record->header.truncated; i++)
		audit_record_string(record, NULL, argv[i]);
	audit_record_close(record);
	audit_record_close(record);

	audit_record_array(record, "paths");
	add_path(record, task, AT_FDCWD, path, strlen(path));
	audit_record_close(record);
	add_effect(record, task, "exec");
	add_result(record, __NR_execve, result);
	record_send(record, &task->audit);
	audit_call_reset(&task->audit);
}
