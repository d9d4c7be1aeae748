#include "mm/mm.h"

#include "kernel/charge.h"
#include "kernel/container.h"
#include "mm/orphan.h"
#include "mm/source.h"
#include "vfs/dentry.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/mount.h"

#include <fcntl.h>

enum {
	FIRST_PRUNE = 64
};

struct mm *mm_new(void)
{
	static uint64_t made;
	struct mm *mm = charged_alloc(sizeof(*mm));

	if (mm) {
		mm->serial = ++made;
		mm->references = 1;
		mm->prune_at = FIRST_PRUNE;
	}
	return mm;
}

static int add_file(struct mm *mm, const struct mm_file *model)
{
	struct mm_file *file = charged_alloc(sizeof(*file));

	if (!file)
		return -ENOMEM;
	*file = *model;
	if (file->mount)
		mount_get(file->mount);
	if (file->dentry)
		dentry_get(file->dentry);
	if (file->inode)
		inode_get(file->inode)->mappers++;
	hash_add(&mm->files, &file->link, hash_number(file->host_inode));
	return 0;
}

static void remove_file(struct mm *mm, struct mm_file *file)
{
	struct inode *inode = file->inode;

	hash_remove(&mm->files, &file->link);
	if (inode && --inode->mappers == 0) {
		orphan_forget(inode);
		if (inode->sb->ops->unmapped)
			inode->sb->ops->unmapped(inode);
	}
	inode_put(inode);
	if (file->dentry)
		dentry_put(file->dentry);
	if (file->mount)
		mount_put(file->mount);
	charged_free(file);
}

static const struct mm_file *find_exact(const struct mm *mm, const struct mm_file *wanted)
{
	const struct mm_file *file = mm_find_file(mm, wanted->host_device, wanted->host_inode);

	return file && file->host_device == wanted->host_device ? file : NULL;
}

int mm_catch_up(struct mm *copy, const struct mm *mm)
{
	copy->has_shared |= mm->has_shared;
	/* The host may have copied a part of the change. */
	copy->stays_unpatched |= copy->patch_edition != mm->patch_edition;
	hash_for_each(struct mm_file, file, &mm->files, link)
		if (!find_exact(copy, file) && add_file(copy, file) < 0)
			return -ENOMEM;
	return 0;
}

struct mm *mm_copy(const struct mm *mm)
{
	struct mm *copy = mm_new();

	if (!copy)
		return NULL;
	copy->layout = mm->layout;
	copy->exe = mm->exe ? file_get(mm->exe) : NULL;
	copy->prune_at = mm->prune_at;
	copy->awaits_patches = mm->awaits_patches;
	copy->watched = mm->watched;
	copy->patch_edition = mm->patch_edition;
	copy->stays_unpatched = mm->stays_unpatched;
	copy->copies_followed = mm->copies_followed;
	if (mm->imaged.size)
		buffer_add(&copy->imaged, mm->imaged.data, mm->imaged.size);
	if (copy->imaged.failed || mm_catch_up(copy, mm) < 0) {
		mm_put(copy);
		return NULL;
	}
	return copy;
}

struct mm *mm_get(struct mm *mm)
{
	mm->references++;
	return mm;
}

void mm_put(struct mm *mm)
{
	if (!mm || --mm->references)
		return;
	hash_for_each(struct mm_file, file, &mm->files, link)
		remove_file(mm, file);
	hash_fini(&mm->files);
	buffer_fini(&mm->imaged);
	file_put(mm->exe);
	charged_free(mm);
}

struct mm_file *mm_find_file(const struct mm *mm, uint64_t host_device, uint64_t host_inode)
{
	struct mm_file *similar = NULL;

	hash_for_each_match(struct mm_file, file, &mm->files, link, hash_number(host_inode)) {
		if (file->host_inode == host_inode && file->host_device == host_device)
			return file;
		/* On btrfs and overlayfs, maps and fstat() name different devices. */
		if (file->host_inode == host_inode && file->device_varies)
			similar = file;
	}
	return similar;
}

bool mm_has_inode(const struct mm *mm, const struct inode *inode)
{
	hash_for_each(struct mm_file, file, &mm->files, link)
		if (file->inode == inode)
			return true;
	return false;
}

static int mark_seen(const struct mm_region *region, void *any_region)
{
	*(bool *)any_region = true;
	if (region->file)
		((struct mm_file *)region->file)->seen = true;
	return 0;
}

/* A process that has died shows no regions, though another may share its memory. */
static void prune(struct task *task, bool orphans_only)
{
	struct mm *mm = task->mm;
	bool any_region = false;

	hash_for_each(struct mm_file, file, &mm->files, link)
		file->seen = orphans_only && !(file->inode && file->inode->orphaned);
	if (mm_for_each_region(task, mark_seen, &any_region) < 0 || !any_region)
		return;
	hash_for_each(struct mm_file, file, &mm->files, link)
		if (!file->seen)
			remove_file(mm, file);
}

/* munmap() goes unseen, so files that are no longer mapped are found by looking, now and then. */
void mm_prune_when_due(struct task *task)
{
	struct mm *mm = task->mm;

	if (mm->files.count < mm->prune_at)
		return;
	prune(task, false);
	mm->prune_at = MAX(FIRST_PRUNE, 2 * mm->files.count);
}

void mm_prune_orphans(struct task *task)
{
	prune(task, true);
}

int mm_note_source(struct mm *mm, const struct map_source *source)
{
	const struct file *file = source->file;
	struct mm_file *known = mm_find_file(mm, source->host.st_dev, source->host.st_ino);
	unsigned flags = file->flags & O_ACCMODE;

	/* The host may have given the number of a file that is gone to a new one. */
	if (known && known->host_device == source->host.st_dev) {
		if (known->inode == file->inode) {
			known->flags = MAX(known->flags, flags);
			known->of_lower |= source->of_lower;
			return 0;
		}
		remove_file(mm, known);
	}
	return add_file(mm, &(struct mm_file){
				    .host_device = source->host.st_dev,
				    .host_inode = source->host.st_ino,
				    .device_varies = source->host.st_nlink > 0,
				    .mount = file->mount,
				    .dentry = file->dentry,
				    .inode = file->inode,
				    .flags = flags,
				    .patched = source->patched,
				    .of_lower = source->of_lower,
			    });
}

void mm_watch(struct task *task)
{
	struct mm *mm = task->mm;

	if (!mm || mm->watched)
		return;
	mm->watched = true;
	/* A thread in a host futex wait is interrupted, and waits again in the sentry. */
	list_for_each(struct process, process, &task_container(task)->processes, container_link) {
		list_for_each(struct task, user, &process->tasks, sibling) {
			if (user->mm != mm)
				continue;
			thread_set_watched(user->thread);
			thread_interrupt(user->thread);
		}
	}
}
