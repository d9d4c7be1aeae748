/* Copying the host's data into blobs.
 *
 * chmod(), link() and rename() may not suspend: the layer above has checked names and permissions,
 * and relies on what it found. So another fiber makes their copy, and the call then runs again. */
#include <fcntl.h>

#include "base/fiber.h"
#include "fs/disk/node.h"
#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"
#include "kernel/charge.h"
#include "kernel/wait.h"
#include "vfs/directory.h"
#include "vfs/file.h"

/* A file that the host is writing is copied again, in the hope of a whole version. */
#define COPY_ATTEMPTS 3

/* The files of a tree are made safe this many at a time. */
#define BATCH_FILES 512

/* Gives back what no record has taken over. */
static void copied_fini(struct copied *copied)
{
	blob_discard(copied->blob, copied->usage);
	disk.used -= MIN(disk.used, copied->usage);
	*copied = (struct copied){ 0 };
}

static void copied_fini_auto(struct copied *copied)
{
	copied_fini(copied);
}

static int copy_once(struct file *host, int64_t limit, bool sync, struct copied *copied)
{
	struct stat blob;

	dentry_refresh(host->dentry);
	copied->host = host->inode->attr;
	copied->size = MIN(limit, copied->host.size);
	if (copied->size == 0)
		return 0;

	uint64_t usage =
		MIN(copied->host.sectors * VFS_SECTOR_SIZE, align_up(copied->size, PAGE_SIZE));
	blobs_make_way(usage);
	if (usage > disk_room())
		return disk_full();
	disk.used += copied->usage = usage;

	AUTO(host_close) int fd = blob_create(&copied->blob);
	int result = fd < 0 ? fd
			    : blob_fill(fd, host->ops->host_fd(host), 0, copied->size,
					copied->host.mtime, sync);
	if (result < 0 || fstat(fd, &blob) < 0)
		return result ?: -errno;
	copied->size = blob.st_size;
	return 0;
}

static bool has_changed(struct file *host, const struct inode_attr *before)
{
	struct stat now;

	return fstat(host->ops->host_fd(host), &now) == 0 &&
	       (now.st_size != before->size ||
		ns_from_timespec(now.st_mtim) != ns_from_timespec(before->mtime));
}

static int copy_file(struct disk_inode *inode, int64_t limit, bool sync, struct copied *copied)
{
	int result = disk_data_open(inode);

	if (result < 0)
		return result;
	for (int attempt = 1;; attempt++) {
		result = copy_once(inode->lower_file, limit, sync, copied);
		if (result < 0 || attempt == COPY_ATTEMPTS ||
		    !has_changed(inode->lower_file, &copied->host))
			break;
		copied_fini(copied);
		inode->lower_file->inode->sb->catch_up();
	}
	disk_data_close(inode);
	return result;
}

int disk_copy_up(struct dentry *dentry, int64_t limit)
{
	AUTO(copied_fini) struct copied copied = { 0 };
	struct disk_inode *inode = disk_inode_of(dentry->inode);

	if (inode->id)
		return disk_raise(dentry);
	return copy_file(inode, limit, true, &copied) ?: disk_raise_with(dentry, &copied);
}

struct tree_copy {
	struct buffer folders; /* a stack of the dentries that are still to be read */
	struct {
		struct dentry *dentry;
		struct copied copied;
	} files[BATCH_FILES];
	size_t count;
};

/* With a failure in `result`, it only gives the files up. */
static int raise_batch(struct tree_copy *tree, int result)
{
	if (result == 0 && tree->count > 0)
		result = disk_sync_all();
	for (size_t i = 0; i < tree->count; i++) {
		result = result ?: disk_raise_with(tree->files[i].dentry, &tree->files[i].copied);
		copied_fini(&tree->files[i].copied);
		dentry_put(tree->files[i].dentry);
		fiber_give_way();
	}
	tree->count = 0;
	return result;
}

static bool has_host_below(const struct dentry *dentry)
{
	return inode_is_dir(dentry->inode) && disk_inode_of(dentry->inode)->lower;
}

static int push_folder(struct tree_copy *tree, struct dentry *folder)
{
	buffer_add(&tree->folders, &folder, sizeof(folder));
	if (tree->folders.failed)
		return -ENOMEM;
	dentry_get(folder);
	return 0;
}

static struct dentry *pop_folder(struct tree_copy *tree)
{
	struct dentry *folder = NULL;

	if (tree->folders.size > 0) {
		tree->folders.size -= sizeof(folder);
		memcpy(&folder, tree->folders.data + tree->folders.size, sizeof(folder));
	}
	return folder;
}

static int copy_name(struct tree_copy *tree, struct dentry *folder, const char *name)
{
	AUTO(dentry_put) struct dentry *child = NULL;
	int result = dentry_lookup(folder, name, strlen(name), NULL, &child);

	if (result < 0 || !child->inode)
		return result;

	struct disk_inode *inode = disk_inode_of(child->inode);
	if (inode->id || !S_ISREG(inode->inode.attr.mode))
		return disk_raise_with(child, NULL)
			       ?: has_host_below(child) ? push_folder(tree, child)
							: 0;

	tree->files[tree->count].dentry = TAKE(child);
	result = copy_file(inode, INT64_MAX, false, &tree->files[tree->count++].copied);
	return result == 0 && tree->count == BATCH_FILES ? raise_batch(tree, 0) : result;
}

static int copy_folder(struct tree_copy *tree, struct dentry *folder)
{
	AUTO(buffer_fini) struct buffer listing = { 0 };
	struct listing_entry entry;
	int result = directory_list(folder, NULL, &listing);

	for (size_t at = 0; result == 0 && listing_next(&listing, &at, &entry);) {
		result = copy_name(tree, folder, entry.name);
		fiber_give_way();
	}
	return result;
}

static int copy_tree(struct dentry *top)
{
	AUTO(charged_free) struct tree_copy *tree = charged_alloc(sizeof(*tree));
	if (!tree)
		return -ENOMEM;

	int result = disk_raise_with(top, NULL) ?: push_folder(tree, top);
	for (struct dentry *folder; (folder = pop_folder(tree)); dentry_put(folder))
		result = result ?: copy_folder(tree, folder);
	result = raise_batch(tree, result);
	buffer_fini(&tree->folders);
	disk_inode_of(top->inode)->tree_copied = result == 0;
	return result;
}

struct copy {
	struct errand errand;
	struct dentry *dentry;
};

static int copy_locked(struct dentry *dentry)
{
	MUTEX_GUARD(&dentry->inode->data_lock);

	return inode_is_dir(dentry->inode) ? copy_tree(dentry) : disk_copy_up(dentry, INT64_MAX);
}

static void copy_run(void *argument)
{
	AUTO(free) struct copy *copy = argument;
	AUTO(dentry_put) struct dentry *dentry = copy->dentry;
	int result = copy_locked(dentry);

	/* The host has replaced a file meanwhile, and the call will find the new one. */
	if ((result == -ESTALE || result == -ENOENT) && dentry->cached) {
		dentry->sb->catch_up();
		if (!disk_inode_of(dentry->inode)->id)
			dentry_drop(dentry);
		result = 0;
	}
	disk_inode_of(dentry->inode)->copy_failure = result;
	errand_end(&copy->errand);
}

int disk_copy_up_and_restart(struct dentry *dentry)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	int failure = inode->copy_failure;

	inode->copy_failure = 0;
	if (failure < 0)
		return failure;

	struct copy *copy = malloc(sizeof(*copy));
	if (!copy || !fiber_start(copy_run, copy)) {
		free(copy);
		return -ENOMEM;
	}
	copy->dentry = dentry_get(dentry);
	errand_begin(&copy->errand);
	return -ERESTARTNOINTR;
}
