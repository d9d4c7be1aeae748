/* From config.json and the settings to the specs of protocol/spec.h. Each function appends to a
 * message's body, and leaves the buffer failed if it cannot. */
#pragma once

#include "launch/request.h"
#include "protocol/spec.h"

struct oci_process;
struct oci_resources;

/* What comes with a process, apart from its config. */
struct process_setting {
	struct scope_spec scope;
	uint64_t timeout;
	unsigned terminal; /* as in struct process_spec */
	unsigned rows, columns; /* 0 for those of the config */
	unsigned fd_count, cgroup_fd_count;
};

void describe_boot(struct buffer *body, const struct sandbox_request *request);
void describe_process(struct buffer *body, const struct oci_process *process,
		      const struct process_setting *setting);
/* `tied_runs` has the warden's number for each of the request's `ties`, or 0. */
void describe_container(struct buffer *body, const struct sandbox_request *request, unsigned slot,
			const uint32_t tied_runs[POD_TIE_COUNT]);

struct limits_spec describe_limits(const struct oci_resources *resources);

/* Borrows the lists of `settings`, which may be NULL. Leaves the egress rules to the caller. */
struct scope_spec describe_scope(const struct settings *settings);
