/* The platform: host processes that run guest code, and the lanes by which their calls arrive. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum platform_kind {
	PLATFORM_KIND_AUTO,
	PLATFORM_KIND_NOTIFY,
	PLATFORM_KIND_PTRACE,
};

struct platform_config {
	enum platform_kind kind;
	bool trace_direct; /* close the direct lane, so that every call is seen */
	bool mailbox;
	bool restored; /* guests will have memory that is mapped from a snapshot */
	int procfs; /* a procfs of the sentry's pid namespace. The platform keeps it. */
};

/* Chooses the lanes and makes the stub's file, whose descriptor it returns and keeps. Call it
 * before Landlock. */
int platform_prepare(const struct platform_config *config, struct error *error);

/* Forks the zygote, from which all guests descend, and takes over the loop's waiting.
 * `empty_root` is an empty, read-only directory for the guests; it is borrowed.
 *
 * Call it after loop_init() and Landlock, before any worker thread exists, and before dropping
 * CAP_SYS_CHROOT and CAP_SETPCAP or loading the sentry's filter. The zygote inherits the sentry's
 * namespaces and cgroup, closes every descriptor, and drops every capability. SIGCHLD is blocked
 * from here on and belongs to the platform. */
SUSPENDS int platform_start(int empty_root, struct error *error);

/* Opens /proc/PID/NAME of a guest's host process, or returns a negative errno. */
int platform_open_proc(pid_t host_pid, const char *name, int flags);

/* Whether the sentry may spin while it waits for a call: false under a small CPU quota. */
void platform_allow_spinning(bool allowed);

/* New guests are born in its cgroup. */
pid_t platform_zygote_pid(void);

/* `lost` hears of each process that dies on the host, and not at the sentry's hand. thread_run()
 * says so too, but a thread's owner may be waiting for something else. */
void platform_watch_losses(void (*lost)(pid_t host_pid));
