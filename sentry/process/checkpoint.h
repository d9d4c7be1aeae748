/* Saving a container's processes, and making them again. */
#pragma once

#include "base/error.h"
#include "kernel/snapshot_stream.h"
#include "kernel/task.h"

/* The container must be frozen, and stays so, unchanged. The files must be empty. */
SUSPENDS int checkpoint_save(struct container *container, int state_fd, int memory_fd,
			     struct error *error);

struct checkpoint_request {
	struct container *container; /* without processes, and with the mounts that it had */
	struct scope *scope;
	struct file *stdio[SNAPSHOT_STDIO];
	void (*on_exit)(void *context, int status); /* for the first process */
	void *context;
	int state_fd, memory_fd; /* borrowed */
	/* If set, told of each host process before it holds any memory. Returns 0 or an errno. */
	int (*on_host_process)(void *context, pid_t host_pid);
};

/* Leaves the container frozen once. After a failure the sentry must exit. */
SUSPENDS int checkpoint_load(const struct checkpoint_request *request, struct process **init,
			     struct error *error);
