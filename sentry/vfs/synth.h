/* Synthetic file systems (proc, sys, cgroup, devpts, mqueue), described by tables.
 *
 * An entry says what kind of thing a name is; a node is an entry and the numbers that say which
 * one: /proc/7/fd/3 is the entry for a descriptor's link with id 7 and subid 3. A node holds no
 * pointer to what it describes, so it cannot outlive it: callbacks find the object by its number
 * each time, and give -ENOENT or -ESRCH when it has gone. Children inherit their parent's numbers.
 *
 * `task` is the caller. It is NULL while the sentry resolves the target of a mount. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "vfs/path.h"

struct buffer;
struct file;
struct synth_entry;
struct synth_listing;

struct synth_node {
	const struct synth_entry *entry;
	void *context; /* as given to synth_new() */
	long id, subid;
};

/* What poll() and epoll make of a file. None ever changes its answer. */
enum synth_polling {
	SYNTH_POLL_AS_PARENT, /* at the root, SYNTH_POLL_READY */
	SYNTH_POLL_READY,
	SYNTH_POLL_READABLE,
	SYNTH_POLL_REFUSED, /* always ready, and epoll gives EPERM */
};

struct synth_entry {
	const char *name; /* NULL ends a table */
	mode_t mode; /* with the type */
	long arg; /* for callbacks that serve several entries */

	/* A file's contents or a link's target: fixed, or appended to `out`. A file is generated
	 * when it is read at offset 0. */
	const char *text;
	int (*show)(const struct synth_node *node, struct task *task, struct buffer *out);

	/* Takes one write of at most a page, terminated. Returns 0 or an errno. */
	int (*store)(const struct synth_node *node, struct task *task, const char *text,
		     size_t length);

	/* For a file with operations of its own: calls file_set_ops(). */
	int (*open)(const struct synth_node *node, struct task *task, struct file *file);

	/* For a link that leads to an object: stores a new reference. `show` gives its text. */
	int (*jump)(const struct synth_node *node, struct task *task, struct path *to);

	/* A directory's fixed entries: up to two tables. */
	const struct synth_entry *children, *more_children;

	/* Its other entries. `lookup` is given *child as a copy of *dir, sets the entry and the
	 * numbers, and returns 0 or -ENOENT. `list` calls synth_list() for each. */
	int (*lookup)(const struct synth_node *dir, struct task *task, const char *name,
		      struct synth_node *child);
	int (*list)(const struct synth_node *dir, struct task *task, struct synth_listing *listing);

	/* Adjusts the owner, mode, size or rdev, which start as root's, `mode` and zeroes. Children
	 * that have none use their parent's for the owner. An error means that the node has gone.
	 */
	int (*stat)(const struct synth_node *node, struct inode_attr *attr);

	/* chmod and chown. NULL: EPERM. */
	int (*change)(const struct synth_node *node, const struct attr_change *change);

	/* Judges a PERMIT_* mask before the mode bits do; a positive result overrides them. */
	int (*permit)(const struct synth_node *node, struct task *task, unsigned mask);

	enum synth_polling polling;
};

/* Adds one name to a listing; `mode` gives its type. Returns 0 or -ENOMEM. */
int synth_list(struct synth_listing *listing, const char *name, mode_t mode);

struct synth_type {
	const char *name; /* as /proc/mounts shows it */
	uint32_t magic;
	const struct synth_entry *root;
	void (*release)(void *context); /* may be NULL; called when the last file has gone */
};

/* Stores the root of a new file system, for mount_attach(). */
int synth_new(const struct synth_type *type, void *context, struct dentry **root);

/* The node behind an inode, or NULL if it is not synthetic. */
const struct synth_node *synth_node_of(const struct inode *inode);
