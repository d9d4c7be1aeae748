/* The shim's children: the programs that it runs, and the stand-ins that it inherits from them as
 * their subreaper. A stand-in exits with its guest's status. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/waitq.h"

struct child {
	struct list link;
	pid_t pid;
	bool exited;
	int status; /* as a shell gives it: 128+N for signal N */
	int64_t exit_time; /* nanoseconds since the epoch */
	struct waitq exits;
};

int children_init(struct error *error);

/* Runs argv[0] with fds[N] as its descriptor N; a negative one gives /dev/null. Returns the pid. */
pid_t child_spawn(const char *const *argv, char *const *environment, const int *fds, size_t count,
		  struct error *error);

/* A stand-in may exit before the shim has read its pid. Between these two calls, which nest, the
 * exits of unknown children are remembered for child_track(). */
void children_expect(void);
void children_expect_end(void);

/* `child` must stay in place until it has exited. */
void child_track(struct child *child, pid_t pid);

/* Suspends until it has. */
void child_wait(struct child *child);
