/* A container: processes with a root, a pid space and limits of their own. The containers of a
 * pod share the sentry, and so its network; whoever builds one decides what else they share. */
#pragma once

#include "base/waitq.h"
#include "kernel/cpu_mask.h"
#include "kernel/pid.h"

struct scope;

enum {
	UTS_NAME_SIZE = 65
};

struct uts {
	unsigned references;
	char hostname[UTS_NAME_SIZE];
	char domainname[UTS_NAME_SIZE];
};

/* For guests to read. The host's cgroups enforce memory and CPU; clone() enforces `pids`. */
struct container_limits {
	uint64_t memory; /* bytes; 0 for no limit, as for all of these */
	uint64_t cpu_quota, cpu_period; /* microseconds */
	uint64_t cpu_shares;
	uint64_t pids;
	struct cpu_mask cpus; /* the cpuset */
};

struct container {
	struct list link; /* in `containers` */
	char *id;
	struct pid_space *pids;
	struct uts *uts;
	struct container_limits limits;
	struct account *account;
	bool mortal_init; /* signals act on pid 1 as on any other process */
	int64_t start_time; /* by clock_now() */

	struct list processes; /* by `container_link` */
	unsigned task_count; /* zombies included */
	uint64_t forks;
	unsigned freeze_count; /* see container_freeze() */
	struct waitq changed; /* a task froze or went, or the container thawed */

	/* These belong to the layers that define them; container_free() leaves them alone. */
	struct mount_table *mounts;
	struct ipc_space *ipc;
	struct container_view *view; /* what /proc and /sys need beyond the above */
	void *owner;
};

extern struct list containers;

/* Shares the pid space and the names that are given; makes fresh ones for NULL. */
struct container *container_new(const char *id, struct pid_space *pids, struct uts *uts);

/* It must have no processes left. */
void container_free(struct container *container);

/* Suspends until every task is held between two instructions, its call undone or done, or until
 * the deadline: then -ETIMEDOUT, and the rest freeze when they can. Freezes nest. */
SUSPENDS int container_freeze(struct container *container, int64_t deadline);
void container_thaw(struct container *container);

/* Freezes the container from within a call of one of its tasks. A failure leaves it as it was, and
 * is the call's result. */
SUSPENDS int container_freeze_others(struct task *task, int64_t deadline);

/* Signals each process, or only those within `scope` if that is not NULL. */
void container_signal(struct container *container, const struct scope *scope, int signo);

/* Kills every process, and suspends until none is left. */
SUSPENDS void container_kill(struct container *container);

/* Ends the process, in any container, that has lost this process of the host. */
void containers_note_death(pid_t host_pid);

/* For the task's own fiber: holds it while its container is frozen. */
SUSPENDS void container_hold(struct task *task);
