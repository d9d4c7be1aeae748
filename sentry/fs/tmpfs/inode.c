/* tmpfs: its superblock, its limits, and its inodes' attributes. */
#include "fs/tmpfs/inode.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

#include "fs/tmpfs/memfd.h"
#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/task.h"
#include "mm/orphan.h"
#include "vfs/mirror.h"
#include "vfs/mount.h"

#define NAMES_LIMIT_DEFAULT (UINT64_C(1) << 22)

/* Fractions of the memory limit: one part in so many. */
#define MEMORY_KEPT_FREE 3
#define MEMORY_FOR_NAMES 8

/* The size that Linux's tmpfs shows for an empty directory. */
#define DIRECTORY_EMPTY_SIZE 40

/* Each file system has a limit of its own, but together they could still exhaust the memory that
 * the sentry lives on, and none of it could be reclaimed. */
static struct tmpfs_quota all_files = { .limit = UINT64_MAX };
static bool account_was_short; /* at the last tmp_room() */

void tmpfs_set_memory(uint64_t bytes)
{
	all_files.limit = bytes - bytes / MEMORY_KEPT_FREE;
	dentry_set_memory(bytes / MEMORY_FOR_NAMES);
}

static uint64_t room_in(const struct tmpfs_quota *quota)
{
	return quota->limit - MIN(quota->used, quota->limit);
}

static uint64_t room_in_quotas(const struct tmp_superblock *fs)
{
	return MIN(room_in(fs->quota), room_in(&all_files));
}

uint64_t tmp_room(const struct tmp_superblock *fs, uint64_t wanted)
{
	uint64_t allowed = MIN(wanted, room_in_quotas(fs));
	uint64_t room = account_room(account_current(), ACCOUNT_FILES, allowed);

	account_was_short = room < allowed;
	return room;
}

void tmp_make_room(const struct tmp_superblock *fs, uint64_t wanted)
{
	if (orphans_exist() && tmp_room(fs, wanted) < wanted)
		orphans_release();
}

static int64_t balance_of(const struct tmpfs_quota *quota)
{
	return (int64_t)MIN(quota->limit, INT64_MAX) - (int64_t)quota->used;
}

int64_t tmp_balance(const struct tmp_superblock *fs)
{
	return MIN(balance_of(fs->quota), balance_of(&all_files));
}

void tmp_account(struct tmp_superblock *fs, int64_t bytes)
{
	fs->quota->used += bytes;
	all_files.used += bytes;
}

void tmp_report_full(const struct tmp_superblock *fs, struct task *task, bool of_account)
{
	const struct tmpfs_quota *quota =
		balance_of(&all_files) < balance_of(fs->quota) ? &all_files : fs->quota;
	const char *name = quota == &fs->own_quota ? "tmpfs" : "disk";

	if (of_account)
		audit_task_limit(task, "kernel-memory",
				 task ? task_container(task)->limits.memory : 0);
	else
		audit_task_limit(task, quota == &all_files ? "files-in-memory" : name,
				 quota->limit);
}

int tmp_full(const struct tmp_superblock *fs)
{
	tmp_report_full(fs, task_current(), account_was_short);
	return -ENOSPC;
}

void tmp_touch(struct tmp_inode *inode)
{
	inode->inode.attr.mtime = inode->inode.attr.ctime = inode_now();
}

struct tmp_inode *tmp_inode_new(struct tmp_superblock *fs, const struct inode_spec *spec)
{
	size_t target_size = spec->target ? strlen(spec->target) + 1 : 0;
	struct tmp_inode *inode = charged_alloc(sizeof(*inode) + target_size);
	if (!inode)
		return NULL;

	struct inode_attr *attr = &inode->inode.attr;
	inode_init(&inode->inode, &fs->sb);
	attr->ino = ++fs->last_ino;
	attr->mode = spec->mode;
	attr->uid = spec->uid;
	attr->gid = spec->gid;
	attr->rdev = spec->rdev;
	attr->nlink = S_ISDIR(spec->mode) ? 2 : 1;
	attr->size = S_ISDIR(spec->mode) ? DIRECTORY_EMPTY_SIZE : 0;
	attr->atime = attr->mtime = attr->ctime = attr->btime = inode_now();
	if (spec->target) {
		inode->target = memcpy(inode + 1, spec->target, target_size);
		attr->size = (int64_t)target_size - 1;
	}
	inode->raised = inode->own_xattrs = true;
	inode->data.fd = inode->data.read_only_fd = -1;
	list_init(&inode->entries);
	list_init(&inode->xattrs);
	list_append(&fs->inodes, &inode->link);
	return inode;
}

/* A directory that goes holds whiteouts at most, so this never recurs. */
static void tmp_destroy(struct inode *generic)
{
	struct tmp_inode *inode = tmp_inode_of(generic);

	tmp_entries_clear(inode);
	tmp_xattrs_clear(inode);
	tmp_data_free(inode);
	overlay_unmirror(inode);
	list_remove(&inode->link);
	charged_free(inode);
}

/* Undoes the references by which the tree holds itself up. */
static void take_down(struct tmp_superblock *fs)
{
	list_for_each(struct tmp_inode, inode, &fs->inodes, link)
		inode_get(&inode->inode);
	list_for_each(struct tmp_inode, inode, &fs->inodes, link) {
		tmp_entries_clear(inode);
		overlay_unpin(inode);
	}
	list_for_each_safe(struct tmp_inode, inode, &fs->inodes, link)
		inode_put(&inode->inode);
}

static void tmp_forget(struct dentry *dentry)
{
	overlay_detach(dentry);
	if (!dentry->parent)
		take_down(container_of(dentry->sb, struct tmp_superblock, sb));
}

static int tmp_refresh(struct dentry *dentry)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);

	tmp_data_recount(inode);
	return inode->lower ? overlay_refresh(dentry) : 0;
}

static int tmp_resize(struct dentry *dentry, int64_t size)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);

	int result = overlay_raise(dentry) ?: tmp_data_open(inode);
	if (result < 0)
		return result;
	result = tmp_data_resize(inode, size);
	tmp_data_close(inode);
	if (result == 0)
		tmp_touch(inode);
	return result;
}

static int tmp_change(struct dentry *dentry, const struct attr_change *change)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	mode_t flipped = change->mode ^ dentry->inode->attr.mode;

	if ((change->fields & ATTR_MODE) && (inode->data.seals & MEMFD_SEAL_EXEC) &&
	    (flipped & MODE_EXEC_ANY))
		return -EPERM;

	int result = overlay_raise_to_change(dentry);
	if (result == 0 && (change->fields & ATTR_MODE))
		result = tmp_xattrs_follow_mode(inode, change->mode);
	if (result == 0)
		inode_attr_apply(&dentry->inode->attr, change);
	return result;
}

int tmp_target(const struct tmp_inode *inode, char *target, size_t size)
{
	if (!inode->target)
		return inode->lower->sb->ops->read_link(inode->lower, NULL, target, size);
	size = MIN(size, strlen(inode->target));
	memcpy(target, inode->target, size);
	return (int)size;
}

static int tmp_read_link(struct dentry *dentry, UNUSED struct task *task, char *target, size_t size)
{
	return tmp_target(tmp_inode_of(dentry->inode), target, size);
}

const struct inode_ops tmpfs_ops = {
	.lookup = tmp_lookup,
	.is_current = overlay_is_current,
	.refresh = tmp_refresh,
	.create = tmp_create,
	.link = tmp_link,
	.remove = tmp_remove,
	.rename = tmp_rename,
	.change = tmp_change,
	.resize = tmp_resize,
	.allocate = tmp_allocate,
	.read_link = tmp_read_link,
	.open = tmp_file_open,
	.list = tmp_list,
	.get_xattr = tmp_get_xattr,
	.list_xattr = tmp_list_xattr,
	.set_xattr = tmp_set_xattr,
	.watch = overlay_watch,
	.snapshot = tmp_snapshot_unlisted,
	.unmapped = tmp_mapped_end,
	.forget = tmp_forget,
	.destroy = tmp_destroy,
};

static int tmp_statfs(struct dentry *dentry, struct statfs *result)
{
	const struct tmp_superblock *fs = tmp_superblock_of(tmp_inode_of(dentry->inode));

	orphans_release();
	result->f_blocks = fs->quota->limit / VFS_BLOCK_SIZE;
	result->f_bfree = result->f_bavail = room_in_quotas(fs) / VFS_BLOCK_SIZE;
	result->f_files = fs->names_limit;
	result->f_ffree = fs->names_limit - MIN(fs->names, fs->names_limit);
	return 0;
}

static void tmp_superblock_destroy(struct superblock *sb)
{
	struct tmp_superblock *fs = container_of(sb, struct tmp_superblock, sb);

	if (fs->own_quota.store)
		close(fs->own_quota.store);
	mount_put(fs->lower_mount);
	hash_fini(&fs->mirrors);
	free(fs);
}

static struct tmp_superblock *tmp_superblock_new(const char *type, uint32_t magic,
						 const struct tmpfs_options *options)
{
	struct tmp_superblock *fs = calloc(1, sizeof(*fs));
	if (!fs) {
		if (options->store)
			close(options->store);
		return NULL;
	}
	superblock_init(&fs->sb, type, magic, &tmpfs_ops);
	fs->sb.statfs = tmp_statfs;
	fs->sb.snapshot = tmp_snapshot;
	fs->sb.destroy = tmp_superblock_destroy;
	fs->own_quota = (struct tmpfs_quota){ .limit = options->size, .store = options->store };
	fs->quota = options->quota ? options->quota : &fs->own_quota;
	fs->names_limit = options->inodes ? options->inodes : NAMES_LIMIT_DEFAULT;
	list_init(&fs->inodes);
	return fs;
}

/* Takes the caller's references to both. `inode` may be NULL. */
static int finish(struct tmp_superblock *fs, struct tmp_inode *inode, struct dentry **root)
{
	struct dentry *made = inode ? dentry_new(NULL, "", 0, &inode->inode) : NULL;

	if (inode)
		inode_put(&inode->inode);
	superblock_put(&fs->sb);
	if (!made)
		return -ENOMEM;
	*root = made;
	return 0;
}

int tmpfs_new(const struct tmpfs_options *options, struct dentry **root)
{
	struct inode_spec spec = { .mode = S_IFDIR | (options->mode & ALLPERMS),
				   .uid = options->uid,
				   .gid = options->gid };
	struct tmp_superblock *fs = tmp_superblock_new("tmpfs", TMPFS_MAGIC, options);

	return fs ? finish(fs, tmp_inode_new(fs, &spec), root) : -ENOMEM;
}

int overlay_new(struct dentry *lower, const struct tmpfs_options *options, struct dentry **root)
{
	struct tmp_superblock *fs = tmp_superblock_new("overlay", OVERLAYFS_SUPER_MAGIC, options);
	struct tmp_inode *inode = NULL;

	if (!fs)
		return -ENOMEM;
	fs->last_ino = OVERLAY_FIRST_INO;
	fs->sb.catch_up = lower->sb->catch_up;
	fs->lower_mount = mount_new(lower, NULL, MOUNT_READ_ONLY);
	if (fs->lower_mount)
		overlay_mirror(fs, lower, &inode);
	return finish(fs, inode, root);
}
