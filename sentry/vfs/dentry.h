/* The cache of names.
 *
 * A dentry records what one name in one directory stands for: an inode, or nothing. It holds a
 * reference to its parent, so a tree is freed from the leaves. One that nobody uses stays cached
 * until newer ones push it out. One whose name was removed leaves the cache, and lives on for
 * those who hold it. Nothing here suspends or checks a permission. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/auto.h"
#include "base/hash.h"
#include "base/list.h"
#include "vfs/inode.h"

#define DENTRY_SHORT_NAME 32

struct dentry {
	struct hash_link hash;
	struct dentry *parent; /* NULL at the root of a file system */
	struct inode *inode; /* NULL: the name does not exist */
	struct superblock *sb;
	char *name;
	unsigned short name_length;
	bool cached; /* false with a parent: the name was removed */
	unsigned references;
	unsigned mounts; /* how many mounts cover it */
	void *private; /* the file system's */

	struct list idle; /* in the queue of unused dentries */
	struct list children; /* those that are cached */
	struct list sibling;
	char short_name[DENTRY_SHORT_NAME];
};

/* A dentry outside the cache: a root if `parent` is NULL. Takes references of its own. `inode` may
 * be NULL if `parent` is not. Returns NULL when memory is short. */
struct dentry *dentry_new(struct dentry *parent, const char *name, size_t length,
			  struct inode *inode);

static inline struct dentry *dentry_get(struct dentry *dentry)
{
	dentry->references++;
	return dentry;
}

/* Takes NULL. */
void dentry_put(struct dentry *dentry);
DEFINE_AUTO(struct dentry *, dentry_put)

/* Stores a new reference to the current dentry of a name, which may be negative. */
int dentry_lookup(struct dentry *parent, const char *name, size_t length, struct task *task,
		  struct dentry **found);

/* Whether a cached dentry can be used without asking its file system again. */
static inline bool dentry_is_current(struct dentry *dentry, struct task *task)
{
	return !dentry->sb->ops->is_current || dentry->sb->ops->is_current(dentry, task);
}

/* Brings the attributes of its inode up to date. */
static inline int dentry_refresh(struct dentry *dentry)
{
	return dentry->sb->ops->refresh ? dentry->sb->ops->refresh(dentry) : 0;
}

/* Borrows the cached dentry of a name, current or not; or returns NULL. */
struct dentry *dentry_peek(const struct dentry *parent, const char *name, size_t length);

/* Puts a new dentry in the cache, which must have none of that name. */
void dentry_cache(struct dentry *dentry);

/* The name is gone, or stands for something else now. */
void dentry_drop(struct dentry *dentry);

/* Records a rename that has happened. Without `exchange`, `to` is dropped. */
void dentry_move(struct dentry *from, struct dentry *to, bool exchange);

static inline bool dentry_is_removed(const struct dentry *dentry)
{
	return dentry->parent && !dentry->cached;
}

/* Whether `dentry` is `ancestor` or lies below it. */
bool dentry_is_under(const struct dentry *dentry, const struct dentry *ancestor);

/* Keeps the unused dentries to about this much. */
void dentry_set_memory(uint64_t bytes);

/* Frees the unused dentry that has been so for longest. Returns false if there is none. */
bool dentry_evict_one(void);

/* Frees this one if nobody uses it. */
void dentry_evict(struct dentry *dentry);

/* Frees every unused dentry of a file system. */
void dentry_evict_all(const struct superblock *sb);
