/* Asking for an exec from the caller's own process. That will do for one that needs no stand-in, no
 * terminal of the host and no rule resolved, and it saves starting picket-creator. */
#pragma once

#include "launch/describe.h"
#include "protocol/call.h"
#include "protocol/message.h"
#include "sandbox/sandbox.h"

struct direct_exec {
	const char *id;
	const struct oci_process *process; /* nothing is inherited from the first process */
	struct process_setting setting;
	const int *fds; /* setting.fd_count of them */
	const char *call; /* a name for it, or NULL */

	/* The rest are for a held call. */
	bool is_held;
	struct call_terms terms;
	const struct buffer *note; /* may be NULL */
	int client; /* the socket of its first attachment */
};

/* Starts it, leaves the answer in the empty `reply`, and returns the connection. Unless the process
 * is a held call's, closing that kills it. The caller keeps its descriptors. */
int direct_exec(const struct sandbox_host *host, const struct direct_exec *exec,
		struct message *reply, struct error *error);
