#include "kernel/scope.h"

#include "kernel/tally.h"
#include "platform/filter.h"

#include <stdlib.h>
#include <string.h>

struct scope *scope_new(struct scope *parent)
{
	struct scope *scope = calloc(1, sizeof(*scope));

	if (!scope)
		return NULL;
	scope->references = 1;
	if (parent) {
		scope->parent = scope_get(parent);
		scope->read_only = parent->read_only;
		scope->no_network = parent->no_network;
		memcpy(scope->deny_syscalls, parent->deny_syscalls, sizeof(scope->deny_syscalls));
	}
	return scope;
}

struct scope *scope_get(struct scope *scope)
{
	scope->references++;
	return scope;
}

static void free_list(char **list)
{
	for (char **item = list; item && *item; item++)
		free(*item);
	free(list);
}

void scope_put(struct scope *scope)
{
	while (scope && --scope->references == 0) {
		struct scope *parent = scope->parent;

		if (scope->paths.release)
			scope->paths.release(scope->paths.data);
		if (scope->egress.release)
			scope->egress.release(scope->egress.data);
		free_list(scope->deny_paths);
		free_list(scope->deny_execs);
		tally_put(scope->tally);
		free(scope);
		scope = parent;
	}
}

void scope_deny_syscall(struct scope *scope, unsigned number)
{
	if (number < SCOPE_SYSCALLS)
		scope->deny_syscalls[number / 64] |= UINT64_C(1) << number % 64;
}

bool scope_needs_watching(const struct scope *scope)
{
	for (int number = 0; number < SCOPE_SYSCALLS; number++)
		if (scope_denies_syscall(scope, number) && guest_filter_is_direct(number))
			return true;
	return false;
}

bool scope_is_within(const struct scope *inner, const struct scope *outer)
{
	while (inner && inner != outer)
		inner = inner->parent;
	return inner != NULL;
}

static bool narrows_parent(const struct scope *scope)
{
	const struct scope *parent = scope->parent;

	return (scope->deny_paths && *scope->deny_paths) ||
	       (scope->deny_execs && *scope->deny_execs) ||
	       (scope->egress.data && scope->egress.data != parent->egress.data) ||
	       scope->read_only != parent->read_only || scope->no_network != parent->no_network ||
	       memcmp(scope->deny_syscalls, parent->deny_syscalls, sizeof(scope->deny_syscalls)) !=
		       0;
}

bool scope_may_inspect(const struct scope *viewer, const struct scope *target)
{
	while (viewer->parent && !narrows_parent(viewer))
		viewer = viewer->parent;
	return scope_is_within(target, viewer);
}
