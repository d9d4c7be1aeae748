/* Making a file of the memory overlay independent of the host's, before it is changed or moved. The
 * host may edit or delete its own at any time, and must not take a guest's work along.
 *
 * chmod(), link() and rename() may not suspend: the layer above has checked names and permissions,
 * and relies on what it found. So the copy is made as the call ends, and the call then runs again.
 */
#include <string.h>

#include "base/fiber.h"
#include "fs/hostfs/bulk.h"
#include "fs/tmpfs/inode.h"
#include "kernel/charge.h"
#include "kernel/task.h"
#include "kernel/wait.h"
#include "vfs/directory.h"

struct copy {
	struct errand errand;
	struct dentry *dentry;
};

/* A dentry of a tree that is to be copied. */
struct member {
	struct list link;
	struct dentry *dentry;
};

static bool needs_copy(const struct dentry *dentry)
{
	const struct tmp_inode *inode = tmp_inode_of(dentry->inode);

	if (S_ISREG(dentry->inode->attr.mode))
		return inode->data.place == DATA_LOWER;
	return inode->lower && !inode->copied;
}

int overlay_keep_target(struct tmp_inode *inode, const char *target)
{
	if (inode->target)
		return 0;
	inode->target = charged_alloc(strlen(target) + 1);
	if (!inode->target)
		return -ENOMEM;
	memcpy(inode->target, target, strlen(target) + 1);
	return 0;
}

static int copy_target(struct tmp_inode *inode)
{
	char target[PATH_MAX] = "";
	int length = tmp_target(inode, target, sizeof(target) - 1);

	return length < 0 ? length : overlay_keep_target(inode, target);
}

static int copy_data(struct dentry *dentry)
{
	MUTEX_GUARD(&dentry->inode->data_lock);
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	int result = tmp_data_open(inode);

	if (result < 0)
		return result;
	result = overlay_raise_unchanged(dentry) ?: tmp_data_copy_up(inode, INT64_MAX);
	tmp_data_close(inode);
	return result;
}

static int copy_one(struct dentry *dentry)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	mode_t mode = dentry->inode->attr.mode;
	int result = S_ISREG(mode) ? copy_data(dentry) : S_ISLNK(mode) ? copy_target(inode) : 0;

	result = result ?: overlay_raise_unchanged(dentry);
	if (result < 0)
		return result;
	/* A folder goes on showing the host's names until all below it is copied. */
	inode->copied |= !S_ISDIR(mode);
	/* The host may not let the sentry read them. */
	return tmp_xattrs_copy_up(inode) == -ENOSPC ? -ENOSPC : 0;
}

static int add_member(struct list *tree, struct dentry *dentry)
{
	struct member *member = charged_alloc(sizeof(*member));

	if (!member)
		return -ENOMEM;
	member->dentry = dentry_get(dentry);
	list_append(tree, &member->link);
	return 0;
}

static int add_children(struct list *tree, struct dentry *folder)
{
	AUTO(buffer_fini) struct buffer listing = { 0 };
	struct listing_entry entry;
	int result = directory_list(folder, NULL, &listing);

	for (size_t at = 0; result == 0 && listing_next(&listing, &at, &entry);) {
		AUTO(dentry_put) struct dentry *child = NULL;

		result = dentry_lookup(folder, entry.name, strlen(entry.name), NULL, &child);
		if (result == 0 && child->inode && needs_copy(child))
			result = add_member(tree, child);
		fiber_give_way();
	}
	return result;
}

static uint64_t room_needed(const struct dentry *dentry)
{
	const struct inode_attr *attr = &dentry->inode->attr;

	return S_ISREG(attr->mode)
		       ? MIN(attr->sectors * VFS_SECTOR_SIZE, align_up(attr->size, PAGE_SIZE))
		       : 0;
}

/* What cannot fit is refused at once, since half a copy would only take the room from other work.
 */
static int list_tree(struct list *tree, struct dentry *top)
{
	const struct tmp_superblock *fs = tmp_superblock_of(tmp_inode_of(top->inode));
	uint64_t needed = 0;
	int result = add_member(tree, top);

	list_for_each(struct member, member, tree, link) {
		if (result == 0 && inode_is_dir(member->dentry->inode))
			result = add_children(tree, member->dentry);
		needed += room_needed(member->dentry);
	}
	tmp_make_room(fs, needed);
	return result ?: tmp_room(fs, needed) < needed ? tmp_full(fs) : 0;
}

static int copy_tree(struct dentry *top)
{
	struct list tree = LIST_INIT(tree);
	int result = list_tree(&tree, top);

	list_for_each(struct member, member, &tree, link) {
		if (result == 0)
			result = task_current()->killed ? -EINTR : copy_one(member->dentry);
		fiber_give_way();
	}
	list_for_each_safe(struct member, member, &tree, link) {
		tmp_inode_of(member->dentry->inode)->copied |= result == 0;
		dentry_put(member->dentry);
		charged_free(member);
	}
	return result;
}

static void copy_run(struct errand *errand)
{
	AUTO(free) struct copy *copy = container_of(errand, struct copy, errand);
	AUTO(dentry_put) struct dentry *dentry = copy->dentry;
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	int result = needs_copy(dentry) ? copy_tree(dentry) : 0;

	/* The host has replaced the file meanwhile, and the call will find the new one. */
	if ((result == -ESTALE || result == -ENOENT) && dentry->cached && !inode->raised &&
	    !inode_is_dir(dentry->inode)) {
		dentry_drop(dentry);
		result = 0;
	}
	inode->copy_failure = result;
}

int overlay_copy_up(struct dentry *dentry)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	const struct task *task = task_current();
	int failure = inode->copy_failure;

	inode->copy_failure = 0;
	/* Whoever holds the lock is making the copy, and it may be this very call. */
	if (!needs_copy(dentry) || !task || !task->in_call || dentry->inode->data_lock.locked)
		return 0;
	if (failure < 0)
		return failure;

	struct copy *copy = malloc(sizeof(*copy));
	if (!copy)
		return -ENOMEM;
	copy->dentry = dentry_get(dentry);
	errand_defer(&copy->errand, copy_run);
	return -ERESTARTNOINTR;
}

int overlay_raise_to_change(struct dentry *dentry)
{
	return (inode_is_dir(dentry->inode) ? 0 : overlay_copy_up(dentry)) ?: overlay_raise(dentry);
}
