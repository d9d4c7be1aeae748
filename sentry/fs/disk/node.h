/* The inside of the disk overlay.
 *
 * The store is the truth, and an inode in memory is a cache that may be dropped with its dentry. So
 * the number of files is bounded by --disk, and not by memory. An inode is one of two things:
 *
 *  - a *mirror* of a host file, which has no id and no record;
 *  - a file of the store. A mirror becomes one when it is *raised*, before its first change. A
 * regular file takes its data along, so what a guest has changed never depends on the host's copy
 * again.
 *
 * Every change is an *edit*: drafts of the inodes that it alters, and the entries. They go to the
 * journal as one record, and reach memory only if that has worked. */
#pragma once

#include "base/hash.h"
#include "fs/disk/disk.h"
#include "store/record.h"
#include "vfs/dentry.h"

struct file;
struct file_mapping;

struct disk_superblock {
	struct superblock sb;
	struct mount *lower_mount;
	struct hash mirrors;
	struct list link;
	uint64_t root_id; /* 0 until the root is raised */
	char place[];
};

/* What a record has, beside the attributes. */
struct disk_state {
	uint32_t names, flags;
	struct stored_data data;
};

struct disk_inode {
	struct inode inode;
	uint64_t id;
	struct disk_state state;
	struct hash_link link; /* by id; or, for a mirror that has a name, by its host file */

	/* The host file of a mirror, or the host folder that a folder merges with; or NULL. */
	struct dentry *lower;
	struct dentry *watched; /* the host file whose events a guest hears as this one's */
	bool removed; /* a mirror whose name a guest has taken away */
	bool no_xattrs; /* its record is known to have none, so a permission check need not read it
			 */

	int copy_failure; /* why the last copy for a restarted call failed */
	bool tree_copied; /* all below it has just been raised, for a rename */

	/* The rest is for regular files. */
	uint64_t usage, recorded_usage; /* what it counts for in the quota, and in its record */
	uint64_t spare; /* a blob that holds what its pack does, and is in no record */
	bool written; /* the blob has been, since its size and times were read */
	bool mapped_to_write;
	struct list sparse_link; /* see mapping.c */
	bool tells_if_cold;

	/* These stay open until the last close, since a worker may be reading from one. */
	unsigned opens;
	struct file *lower_file;
	int blob_fd, read_only_fd, pack_fd;
	struct stored_data opened_pack;
};

struct disk {
	struct store store;
	int blobs;
	uint64_t limit, used;
	uint64_t recent_limit; /* a new table is due when the journal has changed this much */
	uint64_t next_id, ids_end;
	struct hash inodes;
};

extern struct disk disk;

static inline struct disk_inode *disk_inode_of(struct inode *inode)
{
	return container_of(inode, struct disk_inode, inode);
}

static inline struct disk_superblock *disk_superblock_of(const struct disk_inode *inode)
{
	return container_of(inode->inode.sb, struct disk_superblock, sb);
}

/* edit.c */

#define EDIT_DRAFTS_MAX 4

struct draft {
	struct disk_inode *inode;
	struct inode_attr attr;
	struct disk_state state;
	const char *target; /* of a new symbolic link */
	const struct buffer *xattrs; /* if they change */
};

/* All zeroes is an empty one. A step that fails makes the commit fail. */
struct edit {
	struct buffer batch;
	struct draft drafts[EDIT_DRAFTS_MAX];
	size_t draft_count;
	int64_t cost;
	int failure;
	bool beyond_quota; /* --disk does not hold it back */
	bool frees; /* nor does the host's disk, while the journal's reserve lasts */
};

void edit_fini_auto(struct edit *edit);

/* The same draft each time. The inode must have its id by the commit. */
struct draft *edit_draft(struct edit *edit, struct disk_inode *inode);

/* An empty value deletes. Each key may be given once. */
void edit_put(struct edit *edit, struct bytes key, struct bytes value);

int edit_commit(struct edit *edit);

/* Returns a number for an inode or a blob, or a negative errno. */
int64_t disk_take_id(void);

/* An error of the store as a guest is to see it: damage is EIO. */
int disk_errno(int result);

/* quota.c */

uint64_t disk_room(void);

/* Record which limit was met. They return the error: the first -ENOSPC, the second `result`. */
int disk_full(void);
int disk_host_failed(int result);

void disk_set_usage(struct disk_inode *inode, uint64_t usage);
int disk_statfs(struct dentry *dentry, struct statfs *result);

/* upkeep.c */

/* Starts a new table if one is due. */
void disk_tend(void);

/* Deletes the record of an inode that has no name, with what entries it has left. */
int disk_erase(uint64_t id);

/* blob.c */

/* Returns a descriptor of a new, empty blob, and stores its number. */
int blob_create(uint64_t *blob);
int blob_open(uint64_t blob, int flags);
int blob_stat(uint64_t blob, struct stat *status);

/* No record leads to it any more. It goes once the journal that says so is safe. */
void blob_discard(uint64_t blob, uint64_t usage);

/* Waits until the discarded are gone, if the host's disk needs that for `wanted` more bytes.
 * Returns whether there were any. */
SUSPENDS bool blobs_make_way(uint64_t wanted);

/* Fills a new blob, and gives it this time. With `sync` it is safe on return. */
SUSPENDS int blob_fill(int blob_fd, int from, int64_t offset, int64_t size, struct timespec mtime,
		       bool sync);

/* Makes the journal safe, and before it the file `fd`, unless that is -1. */
SUSPENDS int disk_sync(int fd, bool data_only);
SUSPENDS int disk_sync_all(void);

/* inode.c */

extern const struct inode_ops disk_ops;

/* One that is in no table yet, or NULL. */
struct disk_inode *disk_inode_new(struct disk_superblock *fs);

/* Each stores a new reference. */
int disk_inode_load(struct disk_superblock *fs, uint64_t id, struct disk_inode **found);
int disk_inode_over(struct disk_superblock *fs, struct dentry *lower, struct disk_inode **found);

/* The inode's first record has been committed. */
void disk_inode_enrol(struct disk_inode *inode);

/* A guest has taken a mirror's name away. */
void disk_mirror_removed(struct disk_inode *inode);

/* Gives a folder the host folder to merge with, if `lower` is one and the folder wants it. */
void disk_merge_with(struct disk_inode *folder, struct dentry *lower);

int disk_refresh(struct dentry *dentry);
struct bytes disk_host_file_key(struct key *key, enum key_kind kind,
				const struct disk_inode *inode);

/* How many of the host's names for it guests have deleted. */
uint64_t disk_names_deleted(const struct disk_inode *mirror);

/* lookup.c. A dentry keeps the host's dentry that had a say in it as its private data. */
int disk_lookup(struct dentry *child, struct task *task, struct inode **found);
bool disk_is_current(struct dentry *child, struct task *task);
int disk_list(struct dentry *dentry, struct task *task, struct buffer *listing);
void disk_detach(struct dentry *dentry);

/* Stores the name's entry; or, giving -ENOENT, how a first entry for it begins. */
int disk_entry_of(struct dentry *dentry, struct stored_entry *entry);
void disk_entry_put(struct edit *edit, struct dentry *dentry, const struct stored_entry *entry);

/* Whether the host's folder has this name now, as far as can be told. */
bool disk_host_has(struct dentry *dentry);

/* names.c */
int disk_create(struct dentry *child, const struct inode_spec *spec, bool unnamed,
		struct inode **made);
int disk_link(struct dentry *existing, struct dentry *child);
int disk_remove(struct dentry *child);
int disk_rename(struct dentry *from, struct dentry *to, unsigned flags);

/* raise.c */

/* A host file's data, in a blob that no record names yet. */
struct copied {
	struct inode_attr host; /* as it was at the copy */
	uint64_t blob, usage;
	int64_t size;
};

/* Call it before any change to a file, and before the guest's call has had an effect. If there is
 * data to copy, it starts that and gives -ERESTARTNOINTR. */
int disk_raise(struct dentry *dentry);

/* The same for a folder that is about to lose a name, which must work on a full disk. */
int disk_raise_to_free(struct dentry *folder);

/* Raises a guest's change. It clears `copied`, which may be NULL, if the file has taken it over. */
int disk_raise_with(struct dentry *dentry, struct copied *copied);

/* copy_up.c */

/* Raises a regular file with its first `limit` bytes. The caller holds its `data_lock`. */
SUSPENDS int disk_copy_up(struct dentry *dentry, int64_t limit);

/* Has a file copied up, or all the files below a folder, and gives -ERESTARTNOINTR; or gives the
 * error with which the last attempt failed. */
int disk_copy_up_and_restart(struct dentry *dentry);

/* data.c: the bytes of a regular file. The caller holds it open, with disk_data_open(). */
int disk_data_open(struct disk_inode *inode);
void disk_data_close(struct disk_inode *inode);

/* Borrows the descriptor that reads come from, and stores where the data starts in it. Gives
 * -ENODATA for a file that has never had any. Not for a mirror. */
int disk_data_fd(struct disk_inode *inode, int64_t *start);

/* The caller of these four holds the inode's `data_lock`. The first gives the file a blob of its
 * own that has at least its first `limit` bytes, and returns its descriptor. The second is for a
 * file that is only to be mapped, and leaves the record alone. */
SUSPENDS int disk_data_to_write(struct dentry *dentry, int64_t limit);
SUSPENDS int disk_data_unpack(struct disk_inode *inode, int64_t limit);
SUSPENDS int disk_resize(struct dentry *dentry, int64_t size);
SUSPENDS int disk_allocate(struct file *file, int mode, int64_t offset, int64_t length);

/* How many of `length` bytes at `pos` are sure to fit in the quota. */
uint64_t disk_data_room(struct disk_inode *inode, int64_t pos, uint64_t length);

/* Reads the size, the times and the usage from the file's blob, if it has one. */
void disk_data_settle(struct disk_inode *inode);

int disk_data_set_mtime(struct disk_inode *inode, struct timespec mtime);

/* file.c */
int disk_file_open(struct file *file, struct task *task);

/* mapping.c */
SUSPENDS int disk_file_mmap(struct file *file, struct file_mapping *mapping);

/* Call it when a file that is mapped for writing may have gained holes. */
void disk_mapping_changed(struct disk_inode *inode);

/* The `unmapped` operation, and the last close: a mapping may outlast either. */
void disk_unmapped(struct inode *generic);

/* xattr.c */
long disk_get_xattr(struct dentry *dentry, const char *name, void *value, size_t size);
long disk_list_xattr(struct dentry *dentry, char *names, size_t size);
int disk_set_xattr(struct dentry *dentry, const char *name, const void *value, size_t size,
		   int flags);

/* These pack attributes as a record has them: a host file's, and a new file's. */
int disk_xattrs_of_host(struct dentry *lower, struct buffer *xattrs);
int disk_xattrs_inherit(const struct acl_heritage *heritage, struct buffer *xattrs);

/* Has a draft's access list follow its mode. `changed` must last until the commit. */
int disk_xattrs_follow_mode(struct draft *draft, struct buffer *changed);

/* snapshot.c */
void disk_snapshot(struct snapshot *snapshot, struct mount *mount);
void disk_snapshot_unlisted(struct snapshot *snapshot, struct dentry *dentry);
