/* The cache of names: one hash table keyed by parent and name, and one queue of the dentries that
 * nobody uses. A dentry that comes back into use stays on the queue until it is put again or
 * reaches the front, which keeps dentry_get() to one increment. */
#include "vfs/dentry.h"

#include <limits.h>
#include <string.h>

#define DENTRY_IDLE_MAX 100000

/* With its inode, and the host's side of both under an overlay. */
#define DENTRY_COST KIB

static struct hash cache;
static struct list idle = LIST_INIT(idle);
static size_t idle_count;
static size_t idle_limit = DENTRY_IDLE_MAX;

void dentry_set_memory(uint64_t bytes)
{
	idle_limit = MIN(bytes / DENTRY_COST, DENTRY_IDLE_MAX);
}

static uint64_t name_hash(const struct dentry *parent, const char *name, size_t length)
{
	return hash_bytes(name, length, (uintptr_t)parent);
}

static void free_name(struct dentry *dentry)
{
	if (dentry->name != dentry->short_name)
		free(dentry->name);
}

static bool set_name(struct dentry *dentry, const char *name, size_t length)
{
	char *room = length < DENTRY_SHORT_NAME ? dentry->short_name : malloc(length + 1);
	if (!room)
		return false;

	free_name(dentry);
	memcpy(room, name, length);
	room[length] = '\0';
	dentry->name = room;
	dentry->name_length = length;
	return true;
}

void dentry_cache(struct dentry *dentry)
{
	hash_add(&cache, &dentry->hash,
		 name_hash(dentry->parent, dentry->name, dentry->name_length));
	list_append(&dentry->parent->children, &dentry->sibling);
	dentry->cached = true;
}

static void cache_remove(struct dentry *dentry)
{
	if (!dentry->cached)
		return;
	hash_remove(&cache, &dentry->hash);
	list_remove(&dentry->sibling);
	dentry->cached = false;
}

static void idle_remove(struct dentry *dentry)
{
	if (!list_is_linked(&dentry->idle))
		return;
	list_remove(&dentry->idle);
	idle_count--;
}

struct dentry *dentry_new(struct dentry *parent, const char *name, size_t length,
			  struct inode *inode)
{
	struct dentry *dentry = calloc(1, sizeof(*dentry));
	if (!dentry || !set_name(dentry, name, length)) {
		free(dentry);
		return NULL;
	}
	dentry->references = 1;
	dentry->parent = parent ? dentry_get(parent) : NULL;
	dentry->inode = inode ? inode_get(inode) : NULL;
	dentry->sb = parent ? parent->sb : inode->sb;
	dentry->sb->references++;
	list_init(&dentry->children);
	return dentry;
}

/* Returns the parent, whose reference is now the caller's. */
static struct dentry *dentry_free(struct dentry *dentry)
{
	struct dentry *parent = dentry->parent;

	cache_remove(dentry);
	idle_remove(dentry);
	if (dentry->sb->ops->forget)
		dentry->sb->ops->forget(dentry);
	inode_put(dentry->inode);
	superblock_put(dentry->sb);
	free_name(dentry);
	free(dentry);
	return parent;
}

void dentry_put(struct dentry *dentry)
{
	while (dentry && --dentry->references == 0) {
		if (dentry->cached && !dentry->sb->synthetic &&
		    !dentry_is_removed(dentry->parent)) {
			idle_remove(dentry);
			list_append(&idle, &dentry->idle);
			idle_count++;
			return;
		}
		dentry = dentry_free(dentry);
	}
}

void dentry_evict(struct dentry *dentry)
{
	if (dentry->references == 0)
		dentry_put(dentry_free(dentry));
}

bool dentry_evict_one(void)
{
	struct dentry *oldest;

	while ((oldest = list_first(&idle, struct dentry, idle))) {
		idle_remove(oldest);
		if (oldest->references == 0) {
			dentry_put(dentry_free(oldest));
			return true;
		}
	}
	return false;
}

void dentry_evict_all(const struct superblock *sb)
{
	struct list kept = LIST_INIT(kept);
	struct dentry *oldest;

	while ((oldest = list_first(&idle, struct dentry, idle))) {
		if (oldest->sb == sb && oldest->references == 0) {
			dentry_put(dentry_free(oldest));
		} else {
			list_remove(&oldest->idle);
			list_append(&kept, &oldest->idle);
		}
	}
	list_splice(&idle, &kept);
}

struct dentry *dentry_peek(const struct dentry *parent, const char *name, size_t length)
{
	hash_for_each_match(struct dentry, dentry, &cache, hash, name_hash(parent, name, length)) {
		if (dentry->parent == parent && dentry->name_length == length &&
		    memcmp(dentry->name, name, length) == 0)
			return dentry;
	}
	return NULL;
}

/* Asks the file system about a name. An absent one is no error: *inode is then NULL. */
static int ask(struct dentry *dentry, struct task *task, struct inode **inode)
{
	*inode = NULL;
	int result = dentry->sb->ops->lookup(dentry, task, inode);
	return result == -ENOENT ? 0 : result;
}

/* Gives -ESTALE, having dropped the dentry, if its name no longer stands for its inode. */
static int revalidate(struct dentry *dentry, struct task *task)
{
	/* A mount stays in place whatever becomes of what it covers. */
	if (dentry->mounts > 0 || dentry_is_current(dentry, task))
		return 0;

	AUTO(inode_put) struct inode *inode = NULL;
	int result = ask(dentry, task, &inode);
	if (result < 0 || inode == dentry->inode)
		return result;
	if (!dentry->inode) {
		dentry->inode = TAKE(inode);
		return 0;
	}
	dentry_drop(dentry);
	return -ESTALE;
}

static int lookup_afresh(struct dentry *parent, const char *name, size_t length, struct task *task,
			 struct dentry **found)
{
	while (idle_count > idle_limit)
		dentry_evict_one();

	AUTO(dentry_put) struct dentry *dentry = dentry_new(parent, name, length, NULL);
	if (!dentry)
		return -ENOMEM;

	int result = ask(dentry, task, &dentry->inode);
	if (result < 0)
		return result;
	dentry_cache(dentry);
	*found = TAKE(dentry);
	return 0;
}

int dentry_lookup(struct dentry *parent, const char *name, size_t length, struct task *task,
		  struct dentry **found)
{
	if (length > NAME_MAX)
		return -ENAMETOOLONG;

	struct dentry *dentry = dentry_peek(parent, name, length);
	if (dentry) {
		int result = revalidate(dentry_get(dentry), task);
		if (result == 0) {
			*found = dentry;
			return 0;
		}
		dentry_put(dentry);
		if (result != -ESTALE)
			return result;
	}
	return lookup_afresh(parent, name, length, task, found);
}

void dentry_drop(struct dentry *dentry)
{
	dentry_get(dentry);
	cache_remove(dentry);
	/* Deeper descendants follow as these leave the queue. */
	list_for_each_safe(struct dentry, child, &dentry->children, sibling) {
		if (child->references == 0)
			dentry_put(dentry_free(child));
	}
	dentry_put(dentry);
}

/* Short of memory for the name, the dentry stays out of the cache: a lookup makes another. */
static void rehome(struct dentry *dentry, struct dentry *parent, const char *name)
{
	struct dentry *old_parent = dentry->parent;

	cache_remove(dentry);
	if (!set_name(dentry, name, strlen(name)))
		return;
	dentry->parent = dentry_get(parent);
	dentry_cache(dentry);
	dentry_put(old_parent);
}

void dentry_move(struct dentry *from, struct dentry *to, bool exchange)
{
	AUTO(dentry_put) struct dentry *old_parent = dentry_get(from->parent);
	char old_name[NAME_MAX + 1];

	memcpy(old_name, from->name, from->name_length + 1);
	if (exchange)
		cache_remove(to);
	else
		dentry_drop(to);
	rehome(from, to->parent, to->name);
	if (exchange)
		rehome(to, old_parent, old_name);
}

bool dentry_is_under(const struct dentry *dentry, const struct dentry *ancestor)
{
	while (dentry && dentry != ancestor)
		dentry = dentry->parent;
	return dentry;
}
