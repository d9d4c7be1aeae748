/* What the verbs ask of a sandbox.
 *
 * A sandbox is a warden, a sentry and their guests. It begins with its first container; the other
 * containers of a pod join later, and it ends with the last. The state folder of each has a link to
 * the warden's control socket. */
#pragma once

#include "launch/request.h"

struct process_entry;

struct sandbox_pids {
	pid_t stand_in; /* the caller's child, in the container's cgroup and namespaces */
	pid_t warden; /* 0 when joining */
};

/* Builds the container, whose process then waits for sandbox_start(). A program that is missing
 * fails here, in runc's words, with -ENOENT; one that cannot be run with -EACCES or -ENOEXEC.
 * A failure leaves no process behind. */
int sandbox_create(const struct sandbox_request *request, struct sandbox_pids *pids,
		   struct error *error);

/* Connects the network as the hooks left it, and lets the process run. -EALREADY if it has run. */
int sandbox_start(const struct sandbox_ref *ref, struct error *error);

/* Runs one more process in a created or running container. Fails as sandbox_create() does. */
int sandbox_exec(const struct sandbox_exec_request *request, pid_t *stand_in, struct error *error);

/* Forwards the caller's signals to STAND_IN until it ends, and reaps it. Returns the process's
 * status as a shell would, or 124 after a deadline. */
int sandbox_wait(pid_t stand_in);

/* Signals the first process, or ALL. -ESRCH once the container has stopped. */
int sandbox_kill(const struct sandbox_ref *ref, int signo, bool all, struct error *error);

int sandbox_pause(const struct sandbox_ref *ref, struct error *error);
int sandbox_resume(const struct sandbox_ref *ref, struct error *error);

/* Tells the guests' /proc and /sys of limits that the caller changed in the cgroup. */
int sandbox_update(const struct sandbox_ref *ref, const struct oci_config *config,
		   struct error *error);

/* The caller frees PROCESSES. Each command is terminated, but is guest text. */
int sandbox_processes(const struct sandbox_ref *ref, struct process_entry **processes,
		      size_t *count, struct error *error);

/* Has the sentry write the overlay's changes to the pipe FD, with the files' CONTENTS or without.
 * The stream is untrusted, and is picket-layer's input. Returns when all is written. */
int sandbox_changes(const struct sandbox_ref *ref, int fd, bool contents, struct error *error);

/* Writes a snapshot into IMAGE_DIR. The container then stops, unless LEAVE_RUNNING. */
int sandbox_checkpoint(const struct sandbox_ref *ref, const char *image_dir, bool leave_running,
		       struct error *error);

/* Kills whatever is left of the container, and the whole sandbox unless it `goes_on` for others.
 * Works in any state, after any crash, and gives up on a warden that falls silent for a few
 * seconds. The caller then kills the stand-in, and the warden of a sandbox that does not go on; the
 * sentry dies with the warden. Fails only to say that --changes or the audit log could not be
 * finished. */
int sandbox_destroy(const struct sandbox_ref *ref, bool *goes_on, struct error *error);

/* Makes the sandbox that is reached through the state folder `from` reachable through `to`. */
int sandbox_share_socket(const char *from, const char *to, struct error *error);
