/* A path resolution in progress, for the parts of the VFS that treat the last component in their
 * own way. Everyone else uses path_lookup(). */
#pragma once

#include "vfs/path.h"

struct cred;

/* How often to start again when the host makes or replaces a file at the same moment. */
#define WALK_RACES_MAX 16

enum walk_last {
	WALK_NAME,
	WALK_DOT,
	WALK_DOT_DOT,
	WALK_NOTHING, /* the name was "/" or "" */
};

/* Start it zeroed: `AUTO(walk_end) struct walk walk = { 0 }`. */
struct walk {
	struct task *task; /* NULL for the sentry itself, which may do anything */
	struct cred *cred;
	unsigned flags; /* enum lookup_flags */
	struct path root;
	struct path at;
	const char *rest; /* what is left to resolve */
	char *expansion; /* owns `rest` once a link has been followed */
	unsigned links;
	void (*caught_up)(void);

	/* The component most recently taken from `rest`. */
	enum walk_last kind;
	const char *name;
	size_t length;
	bool slash; /* one follows it */
};

int walk_begin(struct walk *walk, struct task *task, int dirfd, const char *name, unsigned flags);

/* The same for the sentry itself, from `start` if the name is relative. */
void walk_begin_at(struct walk *walk, const struct path *root, const struct path *start,
		   const char *name, unsigned flags);

void walk_end(struct walk *walk);

static inline void walk_end_auto(struct walk *walk)
{
	walk_end(walk);
}

/* Resolves all but the last component, leaving `at` on a directory that may be searched. */
int walk_to_parent(struct walk *walk);

/* Stores the dentry of a WALK_NAME component, which may be negative. Crosses no mount. */
int walk_child(struct walk *walk, struct dentry **child);

/* Takes the last component, whose dentry the caller has or passes as NULL. Returns 0 with `at` on
 * it, or 1 if it was a link to follow: then go on from walk_to_parent(). */
int walk_last(struct walk *walk, struct dentry *child);

/* Resolves all that is left and stores the result. */
int walk_finish(struct walk *walk, struct path *found);

/* Judges a PERMIT_* mask by the file alone, whatever its mount and the task's scope say. */
int dentry_permits(struct dentry *dentry, struct task *task, const struct cred *cred,
		   unsigned mask);

/* path_permits() with the ids of the caller's choice. */
int path_permits_as(struct task *task, const struct cred *cred, const struct path *path,
		    unsigned mask);

/* Whether the mount and the task's scope let `path`, which may be negative, be changed. */
int path_may_change(struct task *task, const struct path *path);
