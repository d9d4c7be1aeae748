/* Child processes, held by pidfd. Any thread may call these. They change nothing in the caller, and
 * a child inherits from it no signal mask, no ignored signal and no descriptor but those named. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

#define SUBPROCESS_FDS_MAX 8

/* All zeroes is no process. */
struct subprocess {
	pid_t pid;
	int pidfd; /* polls readable once the process has exited; -1 once it has been reaped */
};

struct subprocess_command {
	const char *path; /* looked for in PATH if it has no slash */
	char *const *arguments;
	char *const *environment; /* NULL for the caller's */
	/* The child's descriptor N is fds[N]. A negative one gives /dev/null. */
	int fds[SUBPROCESS_FDS_MAX];
	size_t fd_count;
};

/* The child leads a process group of its own. */
int subprocess_start(struct subprocess *child, const struct subprocess_command *command,
		     struct error *error);

/* Takes hold of a child that was made in another way. If that fails, the child is killed. */
int subprocess_adopt(struct subprocess *child, pid_t pid, struct error *error);

static inline bool subprocess_is_held(const struct subprocess *child)
{
	return child->pid > 0 && child->pidfd >= 0;
}

int subprocess_signal(const struct subprocess *child, int signo);

/* Reaps it, and returns its status as a shell would. -ETIMEDOUT if it outlives the deadline. */
int subprocess_wait(struct subprocess *child, int64_t deadline);

/* Kills and reaps it, if it is held. One that the host's kernel does not let die is given up on. */
void subprocess_end(struct subprocess *child);

/* Reaps it if it has exited. One that lives on is left to the process that inherits it. */
void subprocess_release(struct subprocess *child);
