#include "kernel/audit.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/tally.h"
#include "kernel/task.h"
#include "kernel/upcalls.h"

static bool may_mark(const struct task *task)
{
	return task && audit_scope() != AUDIT_SCOPE_NONE &&
	       task->audit.verdict == AUDIT_VERDICT_ALLOW;
}

/* Short of memory, the verdict stands without its rule. */
static PRINTF(3, 0) void mark(struct task *task, enum audit_verdict verdict, const char *format,
			      va_list arguments)
{
	if (!may_mark(task))
		return;
	task->audit.verdict = verdict;
	free(task->audit.rule);
	if (vasprintf(&task->audit.rule, format, arguments) < 0)
		task->audit.rule = NULL;
}

void audit_deny(struct task *task, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	mark(task, AUDIT_VERDICT_DENY, format, arguments);
	va_end(arguments);
}

void audit_allow(struct task *task, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	mark(task, AUDIT_VERDICT_ALLOW, format, arguments);
	va_end(arguments);
}

void audit_unsupported(struct task *task)
{
	if (may_mark(task))
		task->audit.verdict = AUDIT_VERDICT_UNSUPPORTED;
}

/* Short of memory, the record has the name as it was spelled. */
void audit_name_resolved(struct task *task, int dirfd, const char *spelled, const char *resolved)
{
	struct audit_name *names = task->audit.names;
	struct audit_name *name = names[0].spelled ? &names[1] : &names[0];

	if (!name->spelled) {
		name->spelled = strdup(spelled);
		name->resolved = name->spelled ? strdup(resolved) : NULL;
		name->dirfd = dirfd;
	}
}

const char *audit_name_find(const struct audit_call *call, int dirfd, const char *spelled,
			    size_t length)
{
	for (const struct audit_name *name = call->names;
	     name < call->names + ARRAY_SIZE(call->names); name++)
		if (name->spelled && name->dirfd == dirfd && strlen(name->spelled) == length &&
		    memcmp(name->spelled, spelled, length) == 0)
			return name->resolved;
	return NULL;
}

void audit_task_limit(struct task *task, const char *limit, uint64_t value)
{
	upcalls.limit_met(task, limit);
	audit_limit(&(struct audit_limit){
		.container = task ? task_container(task)->id : NULL,
		.exec = task ? task->process->scope->exec_id : 0,
		.call = task ? tally_name(task->process->scope->tally) : NULL,
		.pid = task ? task_pid(task) : 0,
		.limit = limit,
		.value = value,
	});
}

void audit_call_reset(struct audit_call *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(call->names) && call->names[i].spelled; i++) {
		free(call->names[i].spelled);
		free(call->names[i].resolved);
	}
	free(call->rule);
	*call = (struct audit_call){ 0 };
}
