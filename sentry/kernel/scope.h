/* What a process and its descendants may do. A sandbox has one scope, and each `exec` may narrow
 * it with a child. Whatever any scope on the way up forbids is forbidden. Scopes never change once
 * a process has one, but for a container's egress rules. */
#pragma once

#include "base/macro.h"

enum {
	SCOPE_SYSCALLS = 512
};

struct scope {
	unsigned references;
	struct scope *parent;
	uint32_t exec_id; /* names the `exec` in audit records; 0 for a container's first process */
	struct tally *tally; /* a reference, if that `exec` is a call; or NULL */

	/* Lists of globs that end in NULL, or NULL. The scope frees them. */
	char **deny_paths;
	char **deny_execs;
	uint64_t deny_syscalls[SCOPE_SYSCALLS / 64]; /* its parent's too */
	bool read_only; /* its parent's too */
	bool no_network; /* its parent's too */
	bool predates_broker; /* its processes were started when there were no secrets */

	/* For the layers that enforce these. Each `release`, if set, runs when the scope goes. */
	struct {
		void *data;
		void (*release)(void *data);
	} paths, egress;
};

/* Starts as wide as `parent`, which may be NULL. Returns NULL when memory is short. */
struct scope *scope_new(struct scope *parent);
struct scope *scope_get(struct scope *scope);
void scope_put(struct scope *scope);

void scope_deny_syscall(struct scope *scope, unsigned number);

static inline bool scope_denies_syscall(const struct scope *scope, uint64_t number)
{
	return number < SCOPE_SYSCALLS && scope->deny_syscalls[number / 64] >> number % 64 & 1;
}

/* Whether it denies a call that could take the direct lane. */
bool scope_needs_watching(const struct scope *scope);

/* Whether `inner` is `outer` or descends from it. */
bool scope_is_within(const struct scope *inner, const struct scope *outer);

/* Whether `target` may do nothing that `viewer` may not, so that tracing it or opening its
 * descriptors gains nothing. */
bool scope_may_inspect(const struct scope *viewer, const struct scope *target);
