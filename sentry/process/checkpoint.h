/* Saving a container's processes, and making them again. */
#pragma once

#include "base/error.h"
#include "kernel/snapshot_stream.h"
#include "kernel/task.h"

/* Borrowed. The first memory file is the snapshot's own. */
struct checkpoint_files {
	int state;
	const int *memory;
	size_t memory_count;
};

/* What a higher layer keeps for the container. It is visited after the processes. */
struct checkpoint_extra {
	void (*visit)(struct snapshot *snapshot, void *context);
	void *context;
};

/* The container must be frozen, and stays so, unchanged. The state and the first memory file must
 * be empty; the other memory files are those of earlier snapshots. */
SUSPENDS int checkpoint_save(struct container *container, const struct checkpoint_files *files,
			     const struct checkpoint_extra *extra,
			     struct memory_use uses[MEMORY_FILES_MAX], struct error *error);

struct checkpoint_request {
	struct container *container; /* without processes, and with the mounts that it had */
	struct checkpoint_files files;
	/* If set, only the files are loaded, and this gets the paths of any that cannot be had. */
	struct buffer *omitted;
	struct scope *scope;
	struct checkpoint_extra extra; /* needed with the processes */
	struct file *stdio[SNAPSHOT_STDIO];
	/* If set, told of each host process before it holds any memory. Returns 0 or an errno. */
	int (*on_host_process)(void *context, pid_t host_pid);
	void *context;
};

/* With the processes, leaves the container frozen once. After a failure the sentry must exit. */
SUSPENDS int checkpoint_load(const struct checkpoint_request *request, struct error *error);
