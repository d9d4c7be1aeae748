/* What a caller asks for when it creates a container or runs an exec. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct cgroup;
struct image;
struct oci_config;
struct oci_process;
struct settings;

/* How much of the first container's pids limit Picket takes: the stand-in, the sentry and the
 * zygote, and at most two workers. */
#define SANDBOX_OWN_PIDS_MIN 3
#define SANDBOX_OWN_PIDS_MAX 5

/* Names one container. */
struct sandbox_ref {
	const char *folder; /* the state folder that has the warden's socket */
	const char *id;
	bool is_member; /* of a pod: it is not the first container */
};

/* How a new process is tied to its caller. It gets the caller's descriptors 0, 1 and 2. */
struct sandbox_io {
	/* With process.terminal: where to send the master of a new terminal. If NULL, the caller's
	 * own terminal is used, and is raw until sandbox_wait() returns. */
	const char *console_socket;
	const char *pidfd_socket; /* where to send a pidfd of the stand-in, or NULL */
	unsigned preserve_fds; /* this many descriptors from 3 on are passed too */
	bool silent; /* give it /dev/null instead */
	bool foreground; /* the caller will sandbox_wait(), and its death kills the process */
};

/* What only oci-run and `restore` ask for. All zero gives runc's behaviour. */
struct sandbox_extras {
	bool host_root; /* ignore root.path: use the host's system folders */
	bool mortal_init; /* signals act on the first process as on any other */
	bool idle_init; /* the first process only waits: it reaps orphans, and SIGTERM ends it */
	bool report_refusals; /* list refused egress on stderr at the end */
	uint64_t guest_pids; /* a limit on guests alone, within the cgroup's; or 0 */
	const char *changes_path; /* write the overlay's changes here at the end, or NULL */
	const char *snapshot_dir; /* resume this snapshot instead of running process, or NULL */
	const struct image *snapshot; /* the same, opened */
};

/* The namespaces that a member of a pod may share with some of the others only. */
enum pod_tie {
	POD_TIE_PIDS,
	POD_TIE_IPC,
	POD_TIE_UTS,
	POD_TIE_COUNT
};

struct sandbox_request {
	struct sandbox_ref ref;
	const struct oci_config *config; /* with absolute root.path and bind sources */
	const struct settings *settings; /* final: annotations are applied */
	const struct cgroup *cgroup; /* made and limited already; may be empty */
	const struct cgroup *sentry_cgroup; /* planned, for the day that a second container joins */
	char *const *ties; /* by enum pod_tie: the id of a container to share with, or NULL */
	struct sandbox_io io;
	struct sandbox_extras extras;
};

struct sandbox_exec_request {
	struct sandbox_ref ref;
	const struct oci_process *process;
	/* Only allow, the deny lists and timeout are read. They narrow the process and its
	 * descendants. NULL for none. */
	const struct settings *narrowing;
	bool no_network;
	bool read_only;
	const struct cgroup *cgroup; /* the container's; may be empty */
	bool in_sub_cgroup; /* `cgroup` lies below the container's */
	struct sandbox_io io;
};
