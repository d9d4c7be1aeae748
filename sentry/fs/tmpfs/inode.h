/* The inside of tmpfs and the overlay.
 *
 * They are one file system. A plain tmpfs is a tree of inodes held by their directories' entries.
 * In an overlay an inode may also have a lower file, which shows through wherever the inode has
 * nothing of its own:
 *
 *  - a name that a directory has no entry for is looked up in its lower directory, and an entry
 *    with no inode is a whiteout;
 *  - until it is first changed, an inode only mirrors its lower file and may be forgotten. Then it
 *    is raised: it takes its own attributes, and it and its parents get entries;
 *  - before any change to a file, its data is copied; and before a directory is moved, so is all
 *    that it holds. From then on the lower file only says which file this once was. */
#pragma once

#include "base/buffer.h"
#include "fs/tmpfs/tmpfs.h"
#include "kernel/account.h"
#include "protocol/changes.h"
#include "vfs/dentry.h"
#include "vfs/path.h"

struct file_ops;
struct uio;

struct tmp_superblock {
	struct superblock sb;
	struct tmpfs_quota *quota;
	struct tmpfs_quota own_quota;
	uint64_t names, names_limit;
	uint64_t last_ino;
	struct list inodes;

	struct mount *lower_mount; /* NULL unless it is an overlay */
	struct hash mirrors; /* the inodes that have a lower file */
};

struct tmp_entry {
	struct hash_link hash;
	struct list link; /* oldest first */
	struct tmp_inode *inode; /* NULL: a whiteout */
	struct change_base base; /* what the lower directory had when the entry was made */
	char name[];
};

enum data_place {
	DATA_HEAP, /* small, dense and never mapped */
	DATA_STORE, /* a file of the host's private tmpfs */
	DATA_MEMFD,
	DATA_LOWER,
};

struct tmp_data {
	enum data_place place;
	char *bytes;
	size_t capacity;
	uint64_t store_id;
	int fd, read_only_fd; /* while the file is open; a memfd's `fd` always */
	struct file *lower_file; /* while the file is open */
	bool sparse; /* on the host, and only the host knows how many pages it has */
	bool changing; /* a worker may be filling or freeing its pages, so do not count them now */
	bool lost; /* it is being loaded from a snapshot, and cannot be had */
	unsigned opens;
	unsigned seals;
	struct bill written, mapped; /* for its pages, by how they came to be */
	struct account *mapper; /* of the last process to map it, or NULL */
	struct list mapped_link; /* see mapped.c */
	bool grew_unseen; /* through a mapping, since mapped.c last looked */
};

struct tmp_inode {
	struct inode inode;
	struct list link;
	uint64_t usage; /* bytes of data, counted in the quota */
	struct list xattrs;

	struct hash names; /* of a directory */
	struct list entries;
	struct tmp_data data; /* of a regular file */
	char *target; /* of a symbolic link; allocated apart if there is a lower file */

	struct dentry *lower;
	struct hash_link mirror;
	bool raised; /* true of all that have no lower file */
	bool pinned; /* holds itself, since names in lower directories lead to it */
	bool own_xattrs;
	bool copied; /* by copy_up.c; the lower directory no longer shows through */
	int copy_failure; /* why the last copy for a restarted call failed */
	bool changed; /* by a guest, it or something below it; not just to make a mount point */
};

extern const struct inode_ops tmpfs_ops;

static inline struct tmp_inode *tmp_inode_of(struct inode *inode)
{
	return container_of(inode, struct tmp_inode, inode);
}

static inline struct tmp_superblock *tmp_superblock_of(const struct tmp_inode *inode)
{
	return container_of(inode->inode.sb, struct tmp_superblock, sb);
}

/* The directory whose names show through, or NULL. */
static inline struct dentry *tmp_merged_with(const struct tmp_inode *directory)
{
	return directory->copied ? NULL : directory->lower;
}

/* inode.c */

/* Returns NULL when memory is short. */
struct tmp_inode *tmp_inode_new(struct tmp_superblock *fs, const struct inode_spec *spec);

/* As the `read_link` operation. */
int tmp_target(const struct tmp_inode *inode, char *target, size_t size);

/* Sets mtime and ctime. */
void tmp_touch(struct tmp_inode *inode);

/* How many of `wanted` more bytes fit, in the file system and in the current account. */
uint64_t tmp_room(const struct tmp_superblock *fs, uint64_t wanted);

/* If `wanted` bytes do not fit, lets go of deleted files that have been unmapped. The host has the
 * space back after errands_await(). */
void tmp_make_room(const struct tmp_superblock *fs, uint64_t wanted);

/* What is left of the tighter of its own quota and that of all files. Negative past the limit. */
int64_t tmp_balance(const struct tmp_superblock *fs);

/* Counts bytes in or, if negative, out. */
void tmp_account(struct tmp_superblock *fs, int64_t bytes);

/* Records which limit tmp_room() has just met, and returns -ENOSPC. */
int tmp_full(const struct tmp_superblock *fs);

/* Records that a task, which may be NULL, has met a quota or else the limit of its account. */
void tmp_report_full(const struct tmp_superblock *fs, struct task *task, bool of_account);

/* directory.c */
struct tmp_entry *tmp_entry_find(const struct tmp_inode *directory, const char *name);

/* Adds a whiteout. With `forced`, the limits do not apply. Returns NULL if there is no room. */
struct tmp_entry *tmp_entry_add(struct tmp_inode *directory, const char *name, bool forced);
void tmp_entries_clear(struct tmp_inode *directory);

int tmp_lookup(struct dentry *child, struct task *task, struct inode **found);
int tmp_create(struct dentry *child, const struct inode_spec *spec, bool unnamed,
	       struct inode **made);
int tmp_link(struct dentry *existing, struct dentry *child);
int tmp_remove(struct dentry *child);
int tmp_rename(struct dentry *from, struct dentry *to, unsigned flags);
int tmp_list(struct dentry *dentry, struct task *task, struct buffer *listing);

/* overlay.c */

/* Stores a new reference to the inode over a lower file. */
int overlay_mirror(struct tmp_superblock *fs, struct dentry *lower, struct tmp_inode **found);
void overlay_unmirror(struct tmp_inode *inode);

/* For a name that its directory has no entry for. */
int overlay_lookup(struct dentry *child, struct inode **found);
bool overlay_is_current(struct dentry *child, struct task *task);
int overlay_refresh(struct dentry *dentry);
int overlay_list(struct tmp_inode *directory, struct buffer *listing);
int overlay_watch(struct dentry *dentry, bool begin);

/* Whether the lower directory has this name, as far as can be told. */
bool overlay_hides(const struct tmp_inode *directory, const char *name);

/* The name's entry decides from now on. */
void overlay_detach(struct dentry *dentry);

/* Call it before any change to the file. Does nothing in a plain tmpfs. */
int overlay_raise(struct dentry *dentry);
int overlay_raise_unchanged(struct dentry *dentry);
void overlay_pin(struct tmp_inode *inode);
void overlay_unpin(struct tmp_inode *inode);

/* overlay/copy_up.c. Call either before the guest's call has had an effect: if there is something
 * to copy, it gives -ERESTARTNOINTR. The first copies all that is below a directory, and the second
 * nothing of one. */
int overlay_copy_up(struct dentry *dentry);
int overlay_raise_to_change(struct dentry *dentry);

int overlay_keep_target(struct tmp_inode *inode, const char *target);

/* data.c: the bytes of a regular file. The caller holds it open, with tmp_data_open(). */
int tmp_data_open(struct tmp_inode *inode);
void tmp_data_close(struct tmp_inode *inode);
void tmp_data_free(struct tmp_inode *inode);

long tmp_data_read(struct tmp_inode *inode, struct uio *dst, int64_t pos);

/* The caller of these three holds the inode's `data_lock`. The first takes a lower file's data, or
 * its first `limit` bytes, as the inode's own. */
SUSPENDS int tmp_data_copy_up(struct tmp_inode *inode, int64_t limit);
SUSPENDS int tmp_data_resize(struct tmp_inode *inode, int64_t size);
SUSPENDS int tmp_data_allocate(struct tmp_inode *inode, int mode, int64_t offset, int64_t length);

/* Of data that has been copied up. The second moves it from the heap to where it can be mapped. */
long tmp_data_write(struct tmp_inode *inode, struct uio *src, int64_t pos);
int tmp_data_to_host(struct tmp_inode *inode);

/* Counts the pages that mappings have filled. */
void tmp_data_recount(struct tmp_inode *inode);

/* Borrows a host descriptor of data that is on the host. */
int tmp_data_fd(struct tmp_inode *inode, bool writable);

/* Opens the file by itself. */
void tmp_data_snapshot(struct snapshot *snapshot, struct tmp_inode *inode);

/* mapped.c. The file is about to be mapped; nobody has it mapped any more; there is less room than
 * there was, or there are more holes. */
void tmp_mapped_begin(struct tmp_inode *inode);
void tmp_mapped_end(struct inode *generic);
void tmp_mapped_reconsider(void);

/* memfd.c */
bool memfd_is_one(const struct tmp_inode *inode);

/* file.c */
int tmp_file_open(struct file *file, struct task *task);
SUSPENDS int tmp_allocate(struct file *file, int mode, int64_t offset, int64_t length);

/* xattr.c */
long tmp_get_xattr(struct dentry *dentry, const char *name, void *value, size_t size);
long tmp_list_xattr(struct dentry *dentry, char *names, size_t size);
int tmp_set_xattr(struct dentry *dentry, const char *name, const void *value, size_t size,
		  int flags);
int tmp_xattrs_copy_up(struct tmp_inode *inode);
int tmp_xattrs_inherit(struct tmp_inode *inode, const struct acl_heritage *heritage);
int tmp_xattrs_follow_mode(struct tmp_inode *inode, mode_t mode);
void tmp_xattrs_clear(struct tmp_inode *inode);
void tmp_xattrs_snapshot(struct snapshot *snapshot, struct tmp_inode *inode);

/* snapshot.c */
void tmp_snapshot(struct snapshot *snapshot, struct mount *mount);
void tmp_snapshot_unlisted(struct snapshot *snapshot, struct dentry *dentry);
