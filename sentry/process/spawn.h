/* Starting a process from outside: a container's first, or an `exec`.
 *
 *	spawn_prepare()		a process that has a pid, and runs nothing
 *	...			the caller fills task->fds, limits and seccomp, and moves the
 *				host process, thread_host_pid(task->thread), into its cgroup
 *	spawn_load()		finds and checks the program
 *	spawn_start()		lets it run
 *
 * Call these from a fiber. The process can be signalled from the first step on; to abandon it,
 * send it SIGKILL. `on_exit` runs exactly once for each process that spawn_prepare() made, and the
 * process must not be touched afterwards. */
#pragma once

#include "base/error.h"
#include "kernel/task.h"

struct spawn_request {
	struct container *container;
	/* The process takes references of its own to these three. */
	struct cred *cred;
	struct fs_context *fs; /* its root, working directory and umask */
	struct scope *scope;
	void (*on_exit)(void *context, int status); /* a wait status; must not suspend */
	void *context;
};

/* The task has an empty descriptor table, and leads a new session. */
SUSPENDS int spawn_prepare(const struct spawn_request *request, struct task **task,
			   struct error *error);

/* Looks argv[0] up in the PATH of `envp`, and fails in runc's words with -ENOENT, -EACCES or
 * -ENOEXEC. Copies both lists, which end in NULL. */
SUSPENDS int spawn_load(struct task *task, char *const *argv, char *const *envp,
			struct error *error);

void spawn_start(struct task *task);
