/* hostfs inodes: looking names up, and reading and changing attributes. */
#include "fs/hostfs/hostfs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"
#include "fs/hostfs/shown.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1
#define KNOWN_DEVICES 16

static struct superblock hostfs;
static struct hash inodes;

int host_stat(int fd, const char *name, struct statx *found)
{
	int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH;

	return statx(fd, name, flags, STATX_BASIC_STATS | STATX_BTIME, found) < 0 ? -errno : 0;
}

static struct timespec time_of(struct statx_timestamp stamp)
{
	return (struct timespec){ stamp.tv_sec, stamp.tv_nsec };
}

static bool time_equal(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static struct timespec birth_of(const struct statx *found)
{
	return found->stx_mask & STATX_BTIME ? time_of(found->stx_btime) : (struct timespec){ 0 };
}

static dev_t device_of(const struct statx *found)
{
	return makedev(found->stx_dev_major, found->stx_dev_minor);
}

static void absorb(struct host_inode *host, const struct statx *found)
{
	struct inode_attr *attr = &host->inode.attr;

	if (!time_equal(attr->ctime, time_of(found->stx_ctime))) {
		free(TAKE(host->target));
		host->no_xattrs = host->no_access_list = host->owner_was_sought = false;
	}
	host_owner_absorb(host, found);
	attr->ino = found->stx_ino;
	attr->dev = device_of(found);
	attr->rdev = makedev(found->stx_rdev_major, found->stx_rdev_minor);
	attr->mode = found->stx_mode;
	attr->nlink = found->stx_nlink;
	attr->size = (int64_t)found->stx_size;
	attr->sectors = found->stx_blocks;
	attr->atime = time_of(found->stx_atime);
	attr->mtime = time_of(found->stx_mtime);
	attr->ctime = time_of(found->stx_ctime);
	attr->btime = birth_of(found);
	host_image_absorb(host);
	host->attr_turn = host_turn;
	host->attr_second = time(NULL);
}

bool host_inode_is(const struct inode *inode, const struct statx *found)
{
	bool is_noted = container_of(inode, const struct host_inode, inode)->note.mode;
	mode_t mode = is_noted ? note_host_mode(inode->attr.mode) : inode->attr.mode;

	return inode->attr.ino == found->stx_ino && inode->attr.dev == device_of(found) &&
	       (mode & S_IFMT) == (found->stx_mode & S_IFMT);
}

/* Whether a file that bears the inode's number is a later one, to which the host gave it again. On
 * the host's overlayfs the time of birth proves nothing: a copy-up changes it. */
static bool is_successor(const struct inode *inode, const struct statx *found)
{
	bool is_held = inode->opens > 0 || inode->endpoint || !list_is_empty(&inode->watches) ||
		       inode_is_dir(inode);

	return inode->attr.nlink == 0 ||
	       (!is_held && !time_equal(inode->attr.btime, birth_of(found)));
}

static int inode_find(uint32_t id_mapping, const struct statx *found, struct inode **inode)
{
	uint64_t hash = hash_number(found->stx_ino);

	hash_for_each_match(struct host_inode, known, &inodes, link, hash) {
		if (known->id_mapping == id_mapping && host_inode_is(&known->inode, found) &&
		    !is_successor(&known->inode, found)) {
			absorb(known, found);
			*inode = inode_get(&known->inode);
			return 0;
		}
	}

	struct host_inode *host = calloc(1, sizeof(*host));
	if (!host)
		return -ENOMEM;
	inode_init(&host->inode, &hostfs);
	/* The host drops a file's capabilities by itself when it is written. */
	host->inode.unprivileged = true;
	host->tells_if_cold = true;
	host->id_mapping = id_mapping;
	absorb(host, found);
	hash_add(&inodes, &host->link, hash);
	*inode = &host->inode;
	return 0;
}

int host_inode_find(const struct dentry *directory, const struct statx *found, struct inode **inode)
{
	return inode_find(host_inode_of(directory->inode)->id_mapping, found, inode);
}

static void host_destroy(struct inode *inode)
{
	struct host_inode *host = host_inode_of(inode);

	hash_remove(&inodes, &host->link);
	host_news_forget(host);
	host_listing_forget(host);
	free(host->target);
	free(host);
}

static bool is_public(mode_t mode)
{
	return (mode & S_IROTH) && (!S_ISDIR(mode) || (mode & S_IXOTH));
}

/* Adds what the host does not know of a file that has just been found, or lets go of it. */
static int complete(struct inode **inode, int directory, const char *name)
{
	int result = 0;

	if (host_is_of_image(*inode))
		result = host_image_seek(host_inode_of(*inode), directory, name);
	else
		host_owner_seek(*inode, directory, name);
	if (result < 0)
		inode_put(TAKE(*inode));
	return result;
}

static int host_lookup(struct dentry *child, UNUSED struct task *task, struct inode **inode)
{
	struct host_node *node = host_node_attach(child);
	struct statx found;

	if (!node)
		return -ENOMEM;

	const struct shown_name *shown =
		shown_find(host_node_of(child->parent)->rules.shown, child->name);
	if (!shown || (host_is_of_image(child->parent->inode) && note_is_name(child->name)))
		return -ENOENT;
	node->rules.shown = shown->within;

	int directory = host_node_fd(child->parent, HOST_PATH);
	if (directory < 0)
		return directory == -ESTALE ? -ENOENT : directory;

	host_news_asked(child->parent);
	int result = host_stat(directory, child->name, &found);
	if (result == 0 && node->rules.public_only && !is_public(found.stx_mode))
		result = -ENOENT;
	/* The default root is put together from mounts, which are the sandbox's own. */
	if (result == 0 && (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
	    !node->rules.public_only)
		result = host_submount_begin(child);
	host_submount_visit(node);
	if (result == 0)
		result = host_inode_find(child->parent, &found, inode);
	if (result == 0)
		result = complete(inode, directory, child->name);
	if (result == 0 || result == -ENOENT)
		node->lookup_turn = host_turn;
	return result;
}

static bool host_is_current(struct dentry *child, UNUSED struct task *task)
{
	uint64_t turn = host_node_of(child)->lookup_turn;

	host_submount_visit(host_node_of(child));
	return turn == host_turn || host_quiet_since(host_inode_of(child->parent->inode), turn);
}

/* A directory's watch does not tell of writes through a mapping or through a name elsewhere, nor of
 * reads; so what it vouches for is still asked again each second, and in a mount each time. */
static bool attr_is_current(const struct dentry *dentry)
{
	const struct inode *inode = dentry->inode;
	const struct host_inode *host = host_inode_of(dentry->inode);

	if (host->attr_turn == host_turn)
		return true;
	if (host->attr_second != time(NULL))
		return false;
	if (inode_is_dir(inode))
		return host_quiet_since(host, host->attr_turn);
	return !host_node_of(dentry)->rules.is_shared && dentry->cached && inode->attr.nlink == 1 &&
	       inode->writers == 0 &&
	       host_quiet_since(host_inode_of(dentry->parent->inode),
				MIN(host->attr_turn, host_node_of(dentry)->lookup_turn));
}

bool host_inode_confirm(struct inode *inode, const struct statx *found)
{
	if (!host_inode_is(inode, found))
		return false;
	absorb(host_inode_of(inode), found);
	return true;
}

static int host_refresh(struct dentry *dentry)
{
	int fd = host_node_held_fd(dentry);
	struct statx found;

	if (attr_is_current(dentry))
		return 0;

	int result = fd >= 0 ? host_stat(fd, "", &found)
			     : host_stat(host_node_of(dentry->parent)->fds[HOST_PATH], dentry->name,
					 &found);
	if (result < 0)
		return result;
	/* If the host has just replaced it, the name never ceased to exist: what was known stands.
	 */
	if (host_inode_confirm(dentry->inode, &found) && inode_is_dir(dentry->inode))
		host_news_asked(dentry);
	return 0;
}

static int host_read_link(struct dentry *dentry, UNUSED struct task *task, char *target,
			  size_t size)
{
	struct host_inode *host = host_inode_of(dentry->inode);

	if (!host->target) {
		char text[PATH_MAX];
		int fd = host_node_any_fd(dentry);
		if (fd < 0)
			return fd;

		ssize_t length = readlinkat(fd, "", text, sizeof(text));
		if (length < 0)
			return -errno;
		host->target = strndup(text, length);
		if (!host->target)
			return -ENOMEM;
	}
	size = MIN(size, strlen(host->target));
	memcpy(target, host->target, size);
	return (int)size;
}

void host_inode_unlinked(struct inode *inode)
{
	struct host_inode *host = host_inode_of(inode);

	inode->attr.nlink = 0;
	hash_remove(&inodes, &host->link);
	host_owner_release(host);
}

static int change_times(int fd, const struct attr_change *change)
{
	const struct timespec omit = { .tv_nsec = UTIME_OMIT };
	struct timespec times[] = { change->fields & ATTR_ATIME ? change->atime : omit,
				    change->fields & ATTR_MTIME ? change->mtime : omit };

	return utimensat(fd, "", times, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

static int host_resize(struct dentry *dentry, int64_t size)
{
	int result = host_check_plain(dentry) ?: host_copy_up(dentry, HOST_COPIED_DATA);

	if (result < 0)
		return result;
	host_node_opened(dentry, true);
	result = host_node_fd(dentry, HOST_WRITE);
	if (result >= 0)
		result = bulk_truncate(result, size);
	host_node_closed(dentry, true);
	host_changed(dentry, NULL);
	return result;
}

static int change_metadata(struct dentry *dentry, const struct attr_change *change)
{
	char name[HOST_FD_NAME_SIZE];
	int fd = host_node_any_fd(dentry);
	int result = MIN(fd, 0);

	if (result == 0 && (change->fields & (ATTR_UID | ATTR_GID)))
		result = host_owner_change(host_inode_of(dentry->inode), fd, change);
	if (result == 0 && (change->fields & ATTR_MODE) &&
	    fchmodat(AT_FDCWD, host_fd_name(fd, name), change->mode & ALLPERMS, 0) < 0)
		result = -errno;
	if (result == 0 && (change->fields & (ATTR_ATIME | ATTR_MTIME)))
		result = change_times(fd, change);
	return result;
}

int host_change(struct dentry *dentry, const struct attr_change *change)
{
	int result =
		host_check_change(dentry, change) ?: host_copy_up(dentry, HOST_COPIED_ATTRIBUTES);

	result = result ?: change_metadata(dentry, change);
	/* Permission checks use the mode and owner without asking again. */
	if (result == 0)
		inode_attr_apply(&dentry->inode->attr, change);
	host_changed(dentry, NULL);
	return result;
}

static int host_statfs(struct dentry *dentry, struct statfs *result)
{
	long flags = result->f_flags;
	int fd = host_node_any_fd(dentry);

	if (fd < 0)
		return fd;
	if (fstatfs(fd, result) < 0)
		return -errno;
	result->f_flags = flags;
	return 0;
}

/* Returns 0 if the host does not say. */
static long magic_of(struct dentry *dentry)
{
	static struct {
		dev_t dev;
		long magic;
	} known[KNOWN_DEVICES];
	dev_t dev = dentry->inode->attr.dev;
	size_t slot = hash_number(dev) % KNOWN_DEVICES;
	struct statfs facts = { 0 };

	if (known[slot].dev != dev && host_statfs(dentry, &facts) == 0) {
		known[slot].dev = dev;
		known[slot].magic = facts.f_type;
	}
	return known[slot].dev == dev ? known[slot].magic : 0;
}

bool host_is_local(struct dentry *dentry)
{
	static const long local[] = {
		EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
		F2FS_SUPER_MAGIC,      ZFS_SUPER_MAGIC, TMPFS_MAGIC,
		OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,	EROFS_SUPER_MAGIC_V1
	};
	long magic = magic_of(dentry);

	for (size_t i = 0; i < ARRAY_SIZE(local); i++) {
		if (magic == local[i])
			return true;
	}
	return false;
}

bool host_is_overlay(struct dentry *dentry)
{
	return magic_of(dentry) == OVERLAYFS_SUPER_MAGIC;
}

bool host_is_large(struct dentry *dentry)
{
	const struct inode_attr *attr = &dentry->inode->attr;

	return S_ISREG(attr->mode) && host_refresh(dentry) == 0 &&
	       MAX((uint64_t)attr->size, attr->sectors * VFS_SECTOR_SIZE) >= BULK_SIZE;
}

bool host_is_in_memory(struct dentry *dentry)
{
	return magic_of(dentry) == TMPFS_MAGIC;
}

static const struct inode_ops hostfs_ops = {
	.lookup = host_lookup,
	.is_current = host_is_current,
	.refresh = host_refresh,
	.create = host_create,
	.link = host_link,
	.remove = host_remove,
	.rename = host_rename,
	.change = host_change,
	.resize = host_resize,
	.allocate = host_allocate,
	.read_link = host_read_link,
	.open = host_file_open,
	.list = host_list,
	.sync = host_sync_directory,
	.get_xattr = host_get_xattr,
	.list_xattr = host_list_xattr,
	.set_xattr = host_set_xattr,
	.hold_for_locks = host_node_hold,
	.release_for_locks = host_node_closed,
	.watch = host_watch,
	.snapshot = host_snapshot_unlisted,
	.forget = host_node_forget,
	.destroy = host_destroy,
};

void hostfs_init(int store_fd, unsigned long descriptor_limit, bool rootless)
{
	superblock_init(&hostfs, "hostfs", 0, &hostfs_ops);
	hostfs.statfs = host_statfs;
	hostfs.sync = host_sync_all;
	hostfs.catch_up = host_catch_up;
	host_is_rootless = rootless;
	host_store_fd = store_fd;
	host_descriptors_init(descriptor_limit);
}

int hostfs_new(int fd, struct hostfs_rules rules, uint32_t id_mapping, struct dentry **root)
{
	AUTO(host_close) int held = host_adopt(fd);
	AUTO(inode_put) struct inode *inode = NULL;
	struct statx found;

	int result = host_stat(held, "", &found);
	if (result == 0)
		result = inode_find(id_mapping, &found, &inode);
	if (result == 0)
		result = complete(&inode, held, "");
	if (result < 0)
		return result;

	AUTO(dentry_put) struct dentry *dentry = dentry_new(NULL, "", 0, inode);
	struct host_node *node = dentry ? host_node_attach(dentry) : NULL;
	if (!node)
		return -ENOMEM;
	node->rules = rules;
	host_node_adopt(dentry, HOST_PATH, fd_take(&held));
	*root = TAKE(dentry);
	return 0;
}
