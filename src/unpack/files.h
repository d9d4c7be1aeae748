/* The tree that the layers are laid into, which is the working directory.
 *
 * Each name has a node in memory. Paths are resolved among the nodes, so the host is only given
 * paths with no link in them. The nodes also know which layer made them, as whiteouts need, and
 * hold each file's note (store/note.h) until the last layer is done. */
#pragma once

#include <limits.h>
#include <time.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/list.h"
#include "store/note.h"

/* The rest of PATH_MAX is for the store's own path, without which the tree could not be removed. */
#define FILES_PATH_MAX 3072
/* What a name counts for, beside its data. */
#define FILES_NAME_COST 512

struct file_node {
	struct file_node *parent;
	struct hash_link link;
	struct list sibling, children;
	unsigned layer; /* the last that named it, or anything below it */
	unsigned cleared; /* the last that hid what earlier ones had put below it */
	struct note note;
	struct timespec mtime;
	struct buffer xattrs;
	uint64_t size;
	char name[];
};

struct files {
	struct file_node *root;
	struct hash names;
	unsigned layer; /* the one that is being laid, from 1 */
	uint64_t room; /* how many more bytes may be written */
	uint64_t size; /* of the data that is in the tree */
};

int files_init(struct files *files, uint64_t limit);

/* -EFBIG, with no words, once the limit is passed. */
int files_charge(struct files *files, uint64_t size);

const char *files_path(const struct file_node *node, char path[PATH_MAX]);
struct file_node *files_child(const struct files *files, const struct file_node *folder,
			      const char *name);

/* Finds the folder at `path`. With `makes`, it makes those that are missing, and claims them all
 * for this layer. A link is followed only to a folder that the tree has. */
int files_walk(struct files *files, const char *path, bool makes, struct file_node **folder,
	       struct error *error);

/* Adds a node in place of any with that name, for the caller to make its file. */
int files_add(struct files *files, struct file_node *folder, const char *name,
	      struct file_node **added, struct error *error);

/* Removes what earlier layers have put below the node, and with `itself` the node too if it is
 * theirs. */
int files_hide(struct files *files, struct file_node *node, bool itself);

/* Writes the notes, and gives the folders their modes and times. */
int files_finish(struct files *files, struct error *error);
