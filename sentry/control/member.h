/* A container as the warden described it: the kernel's container, and what each new process in it
 * starts from. Its runs hold the references. */
#pragma once

#include "base/error.h"
#include "kernel/container.h"
#include "protocol/spec.h"

struct checkpoint_files;

struct member {
	unsigned references;
	struct container *container;
	struct scope *scope;
	struct buffer seccomp; /* linux.seccomp */
	bool paused;
	bool is_doomed; /* it has been sent SIGKILL */
	bool ended;
	struct list calls; /* of struct guest_call */
	uint64_t prepaid; /* of what the sentry holds for it, the host has charged it this much */
	uint64_t reported; /* and the warden has heard of this much more */
};

/* The containers whose namespaces a new one shares; NULL for one of its own. */
struct member_ties {
	const struct container *pids, *ipc, *uts;
};

/* `ties` is NULL for the sandbox's first container. */
int member_new(const struct container_spec *spec, const struct process_spec *process,
	       const struct member_ties *ties, struct member **made, struct error *error);

struct member *member_get(struct member *member);
void member_put(struct member *member);

/* Stores a scope that is narrower than the member's by `spec`. Put it even after a failure. */
int member_narrow(const struct member *member, const struct scope_spec *spec, struct scope **scope,
		  struct error *error);

void member_set_limits(struct member *member, const struct limits_spec *limits);

SUSPENDS int member_pause(struct member *member, struct error *error);
void member_resume(struct member *member);

SUSPENDS int member_save(struct member *member, const struct checkpoint_files *files,
			 struct checkpoint_spec *saved, struct error *error);

/* Appends a struct process_entry for each living process. */
void member_list_processes(const struct member *member, struct buffer *entries);
