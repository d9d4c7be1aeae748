/* A new container, as picket-creator describes it to the warden and to those that launch it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "protocol/spec.h"

struct cgroup;
struct image;
struct oci_config;
struct settings;

/* How much of the first container's pids limit Picket takes: the stand-in, the sentry and the
 * zygote, and at most two workers. */
#define SANDBOX_OWN_PIDS_MIN 3
#define SANDBOX_OWN_PIDS_MAX 5

/* Names one container. */
struct sandbox_ref {
	const char *folder; /* the state folder that has the warden's socket */
	const char *id;
	bool joins; /* it is not the container that began the sandbox */
	int64_t patience; /* as in struct sandbox_host */
};

/* How a new process is tied to its caller. */
struct sandbox_io {
	/* The guest's descriptor N is a copy of fds[N]. Any of the first three that is negative or
	 * missing is /dev/null. The stand-in prints notices, such as of a timeout, on fds[2]. */
	const int *fds;
	size_t fd_count;
	/* With process.terminal: where to send the master of a new terminal. If NULL, fds[0] is the
	 * terminal, and the caller should make it raw. */
	const char *console_socket;
	const char *pidfd_socket; /* where to send a pidfd of the stand-in, or NULL */
	bool foreground; /* the caller will wait for the run, and its death kills the run */
};

/* The settings whose path may stand for a descriptor of the caller's: see sandbox/loans.h. */
enum {
	LENT_LOG,
	LENT_SECRETS, /* by their order */
	LENT_MAX = LENT_SECRETS + 32,
};

/* Names a sandbox and all that descend from its snapshots. It is random, and no secret. */
struct lineage_id {
	uint8_t bytes[16];
};

/* What only oci-run and `restore` ask for. All zero gives runc's behaviour. */
struct sandbox_extras {
	bool host_root; /* ignore root.path: use the host's system folders */
	bool plain_files_only; /* guests can leave no privileged file on a bind mount */
	bool mortal_init; /* signals act on the first process as on any other */
	bool idle_init; /* the first process only waits: it reaps orphans, and SIGTERM ends it */
	bool report_refusals; /* list refused egress on stderr at the end */
	bool files_only; /* take the snapshot's files, and start the config's process */
	bool no_program; /* with that: the files are only to be read, and nothing will start */
	uint64_t guest_pids; /* a limit on guests alone, within the cgroup's; or 0 */
	const char *changes_path; /* write the overlay's changes here at the end, or NULL */
	bool is_transient; /* its start need not outlast a power cut, and so waits for no disk */
	bool is_scratch; /* it will never run, so nothing need be kept for a restart */
	bool detached; /* no engine or terminal holds on to it, so it may outlive its caller's login
			*/
	/* It takes over the id and the home of a container that has a disk overlay. That must have
	 * stopped, unless this one starts from a snapshot. */
	bool restarts;
	/* With --overlay disk: see host/home.h. The creator sets them, but for the work folder of a
	 * restart that goes on with the same files. */
	const char *home, *work_folder;
	const struct image *snapshot; /* resume this in place of the process, or NULL */
	/* sandbox_create() sets it, except for a restart on the same files. */
	struct lineage_id lineage;
	uint64_t setup_stamp; /* with `restarts`: a hash of the setup that it was recalled from */
	int lent[LENT_MAX]; /* sandbox_create() sets these descriptors; 0 is none */
};

enum restoration extras_restoration(const struct sandbox_extras *extras);

/* The namespaces that a container of a pod may share with some of the others only. */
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

/* The bits of enum sandbox_feature that it asks for. */
uint32_t request_features(const struct sandbox_request *request);
