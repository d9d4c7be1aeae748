/* Process ids.
 *
 * A `struct pid` is a number that stays taken while anyone holds it, so it is the safe way to
 * remember a task, a process, a process group or a session. Each container has a pid space, which
 * a pod may share. Spaces do not nest: a pid of another space shows as 0. */
#pragma once

#include "base/auto.h"
#include "base/hash.h"
#include "base/waitq.h"

#include <sys/types.h>

enum {
	PID_LIMIT = 4194304
};

struct pid_space {
	unsigned references;
	struct hash pids; /* of struct pid, by `link` */
	pid_t last;
	struct process *init; /* adopts orphans; when it exits, the rest are killed */
	bool dying;
	unsigned living; /* processes that are not yet zombies */
	struct waitq thinned; /* one of those has exited */
};

struct pid {
	unsigned references;
	pid_t number;
	struct pid_space *space;
	struct hash_link link;

	/* What bears this number now. */
	struct task *task;
	struct process *process;
	struct list group; /* of struct process, by `group_link` */
	struct list session; /* of struct process, by `session_link` */
	struct tty *terminal; /* the session's; the terminal code's to set and clear */

	struct waitq changed; /* POLLIN when it exits, and with POLLHUP when it is reaped */
	int exit_status; /* once it has been reaped */
};

struct pid_space *pid_space_new(void);
struct pid_space *pid_space_get(struct pid_space *space);
void pid_space_put(struct pid_space *space);

/* Takes `number`, or the next free one for 0. NULL if it cannot. */
struct pid *pid_new(struct pid_space *space, pid_t number);

/* Borrowed, or NULL. */
struct pid *pid_find(const struct pid_space *space, pid_t number);

/* Both accept NULL. */
struct pid *pid_get(struct pid *pid);
void pid_put(struct pid *pid);
DEFINE_AUTO(struct pid *, pid_put)

/* The number that `viewer` knows it by: 0 for NULL or a pid of another space. */
pid_t pid_number(const struct pid *pid, const struct task *viewer);
