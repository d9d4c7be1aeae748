/* The inside of hostfs.
 *
 * An inode stands for one host file, whichever grant it was reached through, so locks, FIFOs and
 * sockets work across mounts and containers. Host descriptors belong to the dentry's node instead:
 * one opened through a read-only grant must never serve a writable one, nor the reverse.
 *
 * Time is counted in turns. A turn begins with each path resolution, when the host's news is read,
 * and what was learned from the host is stamped with the turn in which it was asked. */
#pragma once

#include "base/buffer.h"
#include "fs/hostfs/hostfs.h"
#include "store/note.h"
#include "vfs/dentry.h"

#define MODE_SET_IDS (S_ISUID | S_ISGID)

/* How much of a file an overlayfs on the host is known not to have to copy up any more. */
enum host_copied {
	HOST_COPIED_NOTHING,
	HOST_COPIED_ATTRIBUTES, /* which takes the data along, unless the host uses metacopy */
	HOST_COPIED_DATA,
};

/* Where a file's owner is kept: see owner.c. */
enum host_owner {
	HOST_OWNER_REAL,
	HOST_OWNER_NOTED, /* in an extended attribute */
	HOST_OWNER_REMEMBERED, /* only here, so the inode holds itself in memory */
};

struct host_inode {
	struct inode inode;
	struct hash_link link; /* by device and number */
	uint32_t id_mapping; /* as given to hostfs_new() */
	uint64_t attr_turn; /* 0: the attributes are known to be stale */
	time_t attr_second;

	int watch; /* the host's inotify watch, or 0 */
	struct hash_link watch_link;
	uint64_t disturbed_turn; /* the last in which it, or an entry of it, may have changed */
	unsigned questions; /* put to the host about its entries while it was not watched */
	unsigned guest_watchers;
	bool is_remote; /* its watch does not hear of every change */

	/* These go when the host's ctime changes. */
	char *target;
	bool no_xattrs, no_access_list;
	bool owner_was_sought;

	struct buffer listing;
	uint64_t listing_turn;

	enum host_copied copied;
	bool tells_if_cold; /* its file system knows RWF_NOWAIT, as far as has been seen */
	enum host_owner owner;
	struct note note; /* in an image, once it has been sought; until then its mode is 0 */
};

enum host_access {
	HOST_PATH, /* O_PATH; a directory keeps it for as long as its dentry lives */
	HOST_READ,
	HOST_WRITE, /* and read */
	HOST_ACCESS_COUNT,
};

struct host_node {
	struct dentry *dentry;
	int fds[HOST_ACCESS_COUNT];
	uint64_t lookup_turn;
	unsigned opens, writers;
	struct hostfs_rules rules; /* its parent's, but for the names that are shown within it */
	struct list idle; /* among the files that have descriptors and are not open */
	struct host_submount *submount; /* the host's mount that it is on, if not the grant's own */
	struct list submount_link;
};

static inline struct host_inode *host_inode_of(struct inode *inode)
{
	return container_of(inode, struct host_inode, inode);
}

static inline struct host_node *host_node_of(const struct dentry *dentry)
{
	return dentry->private;
}

static inline bool host_is_of_image(struct inode *inode)
{
	return host_inode_of(inode)->id_mapping == HOSTFS_IMAGE_MAPPING;
}

/* node.c: descriptors. */

/* Gives the dentry a node if it has none. Returns NULL when memory is short. */
struct host_node *host_node_attach(struct dentry *dentry);
void host_node_forget(struct dentry *dentry);

/* Closes the descriptors of all the files that are not open. */
void host_nodes_close_idle(void);

/* Borrows a descriptor until the next call of these, or for longer if the file is open or a
 * directory. Gives -ESTALE if the name now stands for another file. */
int host_node_fd(struct dentry *dentry, enum host_access access);

/* Whichever it holds, or -1; and the same, opening one if need be. */
int host_node_held_fd(const struct dentry *dentry);
int host_node_any_fd(struct dentry *dentry);

/* Hands the node a descriptor from host_open(). */
void host_node_adopt(struct dentry *dentry, enum host_access access, int fd);

/* The name is about to go: holds on to the file for those who still have the dentry. */
void host_node_keep(struct dentry *dentry);

void host_node_opened(struct dentry *dentry, bool writes);
void host_node_closed(struct dentry *dentry, bool writes);

/* The `hold_for_locks` operation, which counts as an open until host_node_closed(). */
int host_node_hold(struct dentry *dentry, bool writes);

/* inode.c */

/* statx() of a name, or of `fd` itself for "", never following a link. */
int host_stat(int fd, const char *name, struct statx *found);

/* Stores a new reference to the inode of this file of `directory`, with these attributes. */
int host_inode_find(const struct dentry *directory, const struct statx *found,
		    struct inode **inode);
bool host_inode_is(const struct inode *inode, const struct statx *found);
/* The same, and if so it takes the attributes. */
bool host_inode_confirm(struct inode *inode, const struct statx *found);

/* The host's owner or mode of a file is to change. */
int host_change(struct dentry *dentry, const struct attr_change *change);

/* The file has lost its last name. */
void host_inode_unlinked(struct inode *inode);

/* Whether only the host's own kernel can change the file system, and whether it is in memory. */
bool host_is_local(struct dentry *dentry);
bool host_is_in_memory(struct dentry *dentry);
bool host_is_overlay(struct dentry *dentry);

/* Whether it is a regular file of BULK_SIZE or more. */
bool host_is_large(struct dentry *dentry);

/* copy_up.c: call it before a host call that changes the file, and before the guest's call has had
 * any effect. Returns 0, or an error for that call; -ERESTARTNOINTR has it run again. */
int host_copy_up(struct dentry *dentry, enum host_copied needed);

/* names.c */
int host_create(struct dentry *child, const struct inode_spec *spec, bool unnamed,
		struct inode **made);
int host_link(struct dentry *existing, struct dentry *child);
int host_remove(struct dentry *child);
int host_rename(struct dentry *from, struct dentry *to, unsigned flags);
int host_list(struct dentry *dentry, struct task *task, struct buffer *listing);
void host_listing_forget(struct host_inode *directory);

/* file.c */
int host_file_open(struct file *file, struct task *task);
SUSPENDS int host_allocate(struct file *file, int mode, int64_t offset, int64_t length);
SUSPENDS int host_sync_directory(struct dentry *dentry);
SUSPENDS int host_sync_all(struct dentry *root);

/* image.c */

/* Puts the note over what the host has said of the file. */
void host_image_absorb(struct host_inode *host);

/* Reads the note of the file that has just been found as `name`, or "", in `directory`. */
int host_image_seek(struct host_inode *host, int directory, const char *name);

unsigned char host_image_entry_type(int directory, const char *name, unsigned char host_type);

/* Gets an extended attribute; or, if `wanted` is NULL, lists them. */
long host_image_xattr(struct dentry *dentry, const char *wanted, void *out, size_t size);

/* owner.c */
extern bool host_is_rootless;

/* Takes the owner from the host's answer, unless it is kept elsewhere. */
void host_owner_absorb(struct host_inode *host, const struct statx *found);

/* Looks for a noted owner of the file that has just been found as `name`, or "", in `directory`. */
void host_owner_seek(struct inode *inode, int directory, const char *name);

int host_owner_change(struct host_inode *host, int fd, const struct attr_change *change);

/* Lets go of an inode that holds itself for its owner's sake. */
void host_owner_release(struct host_inode *host);

/* privilege.c. Each gives -EPERM if the tree takes plain files only, and the guest would make a
 * privileged one, or alter one otherwise than by taking its privileges away. */
int host_check_new_mode(const struct dentry *child, mode_t mode);
int host_check_change(struct dentry *dentry, const struct attr_change *change);
int host_check_xattr(struct dentry *dentry, const char *name, bool sets);

/* The same, before a file is written, linked or moved. */
int host_check_plain(struct dentry *dentry);

/* snapshot.c */
void host_snapshot_unlisted(struct snapshot *snapshot, struct dentry *dentry);

/* submount.c: the host's mounts within a grant. */

/* The dentry has been found to be the root of one. */
int host_submount_begin(struct dentry *root);

/* A node is on its parent's mount from when it is attached until it is forgotten. */
void host_submount_join(struct dentry *dentry);
void host_submount_leave(struct host_node *node);

/* A path has led through the node. */
void host_submount_visit(const struct host_node *node);

/* xattr.c */
long host_get_xattr(struct dentry *dentry, const char *name, void *value, size_t size);
long host_list_xattr(struct dentry *dentry, char *names, size_t size);
int host_set_xattr(struct dentry *dentry, const char *name, const void *value, size_t size,
		   int flags);

/* news.c: hearing of the host's changes. */

extern uint64_t host_turn;

/* Begins a turn. */
void host_catch_up(void);

/* Whether the host would have told of any change to this directory or its entries since `turn`. */
bool host_quiet_since(const struct host_inode *directory, uint64_t turn);

/* The host had to be asked about an entry of this directory: it may be worth watching. */
void host_news_asked(struct dentry *directory);

/* The sentry itself has changed this file or these names; `other` may be NULL. */
void host_changed(struct dentry *dentry, struct dentry *other);

/* Whether a guest would hear of the host's events. One that comes late would not pass for an echo.
 */
bool host_news_has_audience(void);

int host_watch(struct dentry *dentry, bool begin);
void host_news_forget(struct host_inode *inode);
