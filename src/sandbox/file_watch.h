/* Watches a folder of a container, or a tree, with a servant's inotify instance.
 *
 * A folder that appears in a tree is watched from when its event is collected. What it holds by
 * then is reported as created, and each file that is not empty as written.
 *
 * Functions return a negative errno on failure: -E2BIG for a tree past FILE_WATCH_MEMORY_MAX, and
 * -EOVERFLOW once events have been lost. */
#pragma once

#include "base/hash.h"
#include "sandbox/files.h"

/* For the paths of its folders. */
#define FILE_WATCH_MEMORY_MAX (8 * MIB)

enum file_event {
	FILE_CREATE, /* also by a rename */
	FILE_WRITE,
	FILE_REMOVE,
	FILE_RENAME, /* of the old name */
	FILE_CHMOD,
};

/* `path` is absolute, and `name` is the part below the watched folder, or ".". Both are a guest's
 * text. It may make file calls. A failure ends the collection. */
typedef int file_event_visitor(void *context, enum file_event event, const char *path,
			       const char *name);

/* All zeroes is closed. */
struct file_watch {
	struct sandbox_files *files;
	char *root;
	bool is_recursive;
	long inotify;
	struct hash folders;
	size_t memory;
	char *events;
};

/* One that `waits` is used through file_watch_request(). */
int file_watch_open(struct file_watch *watch, struct sandbox_files *files, const char *path,
		    bool is_recursive, bool waits);

/* Asks for the next events. Once files->channel polls readable, file_watch_collect() has them. The
 * servant can do nothing else meanwhile. */
int file_watch_request(struct file_watch *watch);

/* Visits a batch of events. Unless the watch waits, there may be none: -EAGAIN. */
int file_watch_collect(struct file_watch *watch, file_event_visitor *visit, void *context);

/* The sentry's part goes with the servant. */
void file_watch_fini(struct file_watch *watch);
