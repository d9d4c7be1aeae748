/* Every operation on a container, as a function. `picket`, `oci-run` and the shim are fronts on it.
 *
 * A *container* is what an id names. A *run* is a process that a caller has started in one: its
 * first, or an exec. A *sandbox* is a warden, a sentry and their guests. It begins with its first
 * container, the others of a pod join it, and it ends with the last.
 *
 * These functions block, and any number of threads may call them at once. They keep no global
 * state, print nothing, leave signals and descriptors 0 to 2 alone, and start no process but by
 * exec. In return, a caller must not ignore SIGCHLD, nor reap a child that it was not handed.
 *
 * Each returns 0, or a negative errno with `error` filled. Decide by the error's kind, never by its
 * words. A function that takes an id gives ERROR_NOT_FOUND if there is no such container, and
 * ERROR_NO_ANSWER if its sandbox lets a deadline pass. */
#pragma once

#include "base/subprocess.h"
#include "launch/request.h"
#include "oci/state.h"

struct change;
struct change_data;
struct process_entry;
struct publish;
struct setup;

/* What all of a caller's operations have in common. Only `root` must be set. */
struct sandbox_host {
	const char *root; /* the state folder, as from oci_state_default_root() */
	const char *data_root; /* as from home_default_root(); with NULL there is no disk overlay */
	/* In nanoseconds, the longest to wait for any one answer. 0 for each request's own limit.
	 */
	int64_t patience;
	/* Hears of what went amiss without failing the operation, on the operation's thread. */
	void (*warn)(void *context, const char *text);
	void *context;
	int creator; /* see sandbox_host_pin(); 0 if there is none */
};

/* Holds on to the picket-creator that is installed now, which is of this build. A caller that may
 * outlive an upgrade of Picket calls this once, at its start. */
int sandbox_host_pin(struct sandbox_host *host, struct error *error);
void sandbox_host_fini(struct sandbox_host *host);

/* A run, as its caller holds it. Both processes are the caller's children. */
struct sandbox_run {
	/* Passes signals on to the guest, kills it by dying, and exits with its status, or with 124
	 * after a deadline. Use subprocess_signal() and subprocess_wait() on it. */
	struct subprocess stand_in;
	struct subprocess warden; /* if the run began a sandbox; it exits when that ends */
	struct oci_pid identity; /* the stand-in's */
};

/* Reaps what has exited and closes the pidfds. It ends nothing. */
void sandbox_run_fini(struct sandbox_run *run);

static inline void sandbox_run_fini_auto(struct sandbox_run *run)
{
	sandbox_run_fini(run);
}

struct create_request {
	const char *id;
	const struct oci_config *config;
	const struct settings *settings; /* resolved; the config's annotations may tighten them */
	bool systemd_cgroup;
	const char *pid_file; /* where to write the stand-in's pid, or NULL */
	/* A snapshot to resume in place of the config's process, or NULL. A caller that has opened
	 * one gives it in `extras` instead. */
	const char *snapshot_folder;
	struct sandbox_io io;
	struct sandbox_extras extras;
};

/* Makes a container, whose process then waits for sandbox_start(), and fills the zeroed `run`. A
 * failure leaves nothing behind. Its kinds are ERROR_EXISTS, ERROR_INVALID, ERROR_COMMAND_MISSING
 * and ERROR_COMMAND_UNRUNNABLE. */
int sandbox_create(const struct sandbox_host *host, const struct create_request *request,
		   struct sandbox_run *run, struct error *error);

/* Lets a created container run; ERROR_WRONG_STATUS for any other. A failure stops it. */
int sandbox_start(const struct sandbox_host *host, const char *id, struct error *error);

struct exec_request {
	const char *id;
	/* Capabilities, limits and an OOM score that it lacks are those of the first process. */
	const struct oci_process *process;
	/* Only allow, the deny lists and timeout are read. They narrow the process and its
	 * descendants. NULL for none. */
	const struct settings *narrowing;
	bool no_network, read_only;
	bool ignore_paused;
	/* With a name, the sandbox keeps its streams and `io` is not used: see sandbox/calls.h. */
	bool is_held;
	const char *call; /* a name for it, or NULL */
	struct strv cgroups; /* as cgroup_descend() takes them */
	const char *pid_file;
	struct sandbox_io io;
};

/* Starts one more process in a container, and fills the zeroed `run`. Fails as sandbox_create()
 * does, and with ERROR_NOT_RUNNING or ERROR_WRONG_STATUS. A held call has no stand-in, so its `run`
 * stays zeroed. */
int sandbox_exec(const struct sandbox_host *host, const struct exec_request *request,
		 struct sandbox_run *run, struct error *error);

/* Signals the first process, or `all`. ERROR_NOT_RUNNING once the container has stopped. SIGKILL
 * works even on a sandbox that does not answer. */
int sandbox_kill(const struct sandbox_host *host, const char *id, int signo, bool all,
		 struct error *error);

/* A pause that fails leaves the container running, and a resume that fails can be tried again. */
int sandbox_pause(const struct sandbox_host *host, const char *id, struct error *error);
int sandbox_resume(const struct sandbox_host *host, const char *id, struct error *error);

/* Changes the limits that are set in `resources`. */
int sandbox_update(const struct sandbox_host *host, const char *id,
		   const struct oci_resources *resources, struct error *error);

struct amend_request {
	const char *id;
	struct strv allow, revoke; /* rules. One to revoke must be among the container's. */
	/* As --secret takes them. Each replaces any of the same name and host, in the whole
	 * sandbox. */
	struct strv secrets;
	/* With the sandbox's first secret: the CAs that the broker is to trust, or NULL. */
	const char *trust_store;
	bool sets_timeout;
	uint64_t timeout; /* nanoseconds from now; 0 for no limit */
	const struct oci_resources *resources; /* as for sandbox_update(), or NULL */
};

/* Makes all of these changes, or with ERROR_INVALID none. They are audited, and hold after a
 * restart. By the time it returns, what only the revoked rules allowed has been cut. */
int sandbox_amend(const struct sandbox_host *host, const struct amend_request *request,
		  struct error *error);

/* Leads a port of the host to a TCP port of the sandbox, also after a restart. If the host's port
 * is 0, it is filled in: with a free one, unless that address leads to the guest's port already. */
int sandbox_publish(const struct sandbox_host *host, const char *id, struct publish *port,
		    struct error *error);

/* The caller frees the array. */
int sandbox_ports(const struct sandbox_host *host, const char *id, struct publish **ports,
		  size_t *count, struct error *error);

/* Returns a non-blocking socket that leads to a TCP port of the sandbox, and opens none on the
 * host. If no guest listens there, its stream ends at once. */
int sandbox_dial(const struct sandbox_host *host, const char *id, uint16_t port,
		 struct error *error);

struct checkpoint_request {
	const char *id;
	const char *folder;
	bool leave_running; /* otherwise the container is deleted, once the snapshot is whole */
};

int sandbox_checkpoint(const struct sandbox_host *host, const struct checkpoint_request *request,
		       struct error *error);

/* For oci-run --resume: loads how a container with a disk overlay was started, as setup_load()
 * does. The caller then creates it again, with `extras.restarts`. */
int sandbox_recall(const struct sandbox_host *host, const char *id, struct setup *setup,
		   struct settings *settings, struct error *error);

/* Replaces a detached container that has a disk overlay by one that runs from the snapshot, and
 * fills the zeroed `run`. A failure may leave it stopped, but with the files that it had. Of
 * `renewed` it takes the secrets and the log, which it needs if the earlier ones were pipes. */
int sandbox_rollback(const struct sandbox_host *host, const char *id, const char *snapshot,
		     const struct settings *renewed, struct sandbox_run *run, struct error *error);

enum delete_flag {
	DELETE_FORCE = 1 << 0, /* in any status and after any crash; an unknown id is no error */
	DELETE_DISCARD = 1 << 1, /* even if its work is not all in the file of --changes */
};

/* Removes a created or stopped container; ERROR_WRONG_STATUS for any other. It first writes
 * --changes, if that is still to do. If the layer then lacks anything it fails, and a container
 * with a disk overlay stays, stopped. */
int sandbox_delete(const struct sandbox_host *host, const char *id, unsigned flags,
		   struct error *error);

/* Deletes by force the container that `run` began, but not a later one with the same id. */
int sandbox_discard(const struct sandbox_host *host, const char *id, const struct sandbox_run *run,
		    struct error *error);

/* Fills `state`, which starts as OCI_STATE_INIT and ends with oci_state_fini(). Its cgroup gives
 * statistics and OOM events, through oci/cgroup.h. */
int sandbox_state(const struct sandbox_host *host, const char *id, struct oci_state *state,
		  struct error *error);

struct sandbox_listing {
	struct oci_state *states; /* in the order of their ids */
	size_t count;
};

/* A damaged container is warned of, and does not hide the others. */
int sandbox_list(const struct sandbox_host *host, struct sandbox_listing *listing,
		 struct error *error);
void sandbox_listing_fini(struct sandbox_listing *listing);

/* The caller frees the array, which is empty once the container has stopped. Each command is
 * terminated, but is a guest's text. */
int sandbox_processes(const struct sandbox_host *host, const char *id,
		      struct process_entry **processes, size_t *count, struct error *error);

/* The same as pids of the host. The first process is given as its stand-in. */
int sandbox_host_pids(const struct sandbox_host *host, const char *id, pid_t **pids, size_t *count,
		      struct error *error);

struct changes_request {
	const char *id;
	const char *snapshot; /* a folder, in place of the id; or NULL */
	bool contents; /* otherwise only a change's kind and path are sure to be set */
};

/* Calls `visit` for each change in the overlays, until it fails. It need not read the data. All
 * that it is given is a guest's, and CHANGE_OMITTED tells it of what could not be read. A memory
 * overlay gives ERROR_NOT_RUNNING once its container has stopped. */
typedef int change_visitor(void *context, const struct change *change, struct change_data *data,
			   struct error *error);
int sandbox_changes(const struct sandbox_host *host, const struct changes_request *request,
		    change_visitor *visit, void *context, struct error *error);

/* Appends the host folders that lie below those overlays, as launch/bases.h packs them; or nothing,
 * where they are not known. */
int sandbox_bases(const struct sandbox_host *host, const struct changes_request *request,
		  struct buffer *bases, struct error *error);
