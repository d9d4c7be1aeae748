/* What the kernel adds to the audit record of the call in progress.
 *
 * Every call gets one record, made when it ends from the table's row and the
 * copies of its arguments (syscall/decode.h). Code that refuses a call by policy
 * only leaves a mark here, and then returns its errno as usual. A marked call
 * is recorded at every audit level.
 *
 * None of these suspends, and all accept a NULL task, for work done on no
 * guest's behalf. Records of other types are in protocol/audit.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "protocol/audit.h"

struct task;

enum audit_verdict {
	AUDIT_VERDICT_ALLOW,
	AUDIT_VERDICT_DENY, /* by policy; not by file permissions */
	AUDIT_VERDICT_UNSUPPORTED, /* outside the vetted set */
};

/* Where a name led that the call makes, removes or moves. */
struct audit_name {
	int dirfd;
	char *spelled, *resolved; /* owned */
};

/* Embedded in each task as `audit`, initially zero, and never inherited. */
struct audit_call {
	enum audit_verdict verdict;
	char *rule; /* owned */
	struct audit_name names[2];
	/* Set while a call that deserves a record is in progress and the writer
	 * has not heard of it yet. */
	void (*announce)(struct task *task);
	uint64_t ticket; /* names the call to the writer once announced, else 0 */
};

/* Marks the call as refused by a rule, spelled as its setting is:
 * audit_deny(task, "deny-path %s", glob). The first mark stands. */
void audit_deny(struct task *task, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Names the rule that let the call through: audit_allow(task, "allow %s", text). */
void audit_allow(struct task *task, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Marks the call as using a flag or command that Linux has and the sentry lacks. */
void audit_unsupported(struct task *task);

/* Notes the absolute path that a name of the call has proved to stand for. */
void audit_name_resolved(struct task *task, int dirfd, const char *spelled, const char *resolved);

/* That path, or NULL. */
const char *audit_name_find(const struct audit_call *call, int dirfd, const char *spelled,
			    size_t length);

/* Writes a limit record naming the task. limit is a word such as "pids" or
 * "disk", and value the limit in its own unit. */
void audit_task_limit(struct task *task, const char *limit, uint64_t value);

/* To be called just before a task sleeps in a call, so that the call is
 * recorded even if it never returns. */
static inline void audit_call_sleeps(struct audit_call *call, struct task *task)
{
	if (call->announce)
		call->announce(task);
}

/* Forgets the marks of the last call. */
void audit_call_reset(struct audit_call *call);
