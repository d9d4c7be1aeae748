/* hostfs directories: making, removing, moving and listing names. Each host call is given one
 * component and its directory's descriptor, so the host resolves nothing. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"
#include "vfs/directory.h"

#define LISTINGS_KEPT_MAX (8 * MIB)
#define ENTRIES_BUFFER_SIZE (32 * KIB)

static size_t listings_kept;

static int directory_of(struct dentry *child)
{
	return host_node_fd(child->parent, HOST_PATH);
}

static int make_regular(struct dentry *child, int directory, mode_t mode, bool unnamed)
{
	int fd = unnamed ? host_open(directory, ".", O_RDWR | O_TMPFILE, mode)
			 : host_open(directory, child->name, O_RDWR | O_CREAT | O_EXCL, mode);
	if (fd < 0)
		return fd;
	host_node_adopt(child, HOST_WRITE, fd);
	return 0;
}

/* The set-id bits wait until the file has its owner. */
static int make(struct dentry *child, int directory, const struct inode_spec *spec, bool unnamed)
{
	mode_t mode = spec->mode & ~MODE_SET_IDS;

	switch (mode & S_IFMT) {
	case S_IFREG:
		return make_regular(child, directory, mode & ALLPERMS, unnamed);
	case S_IFDIR:
		return mkdirat(directory, child->name, mode & ALLPERMS) < 0 ? -errno : 0;
	case S_IFLNK:
		return symlinkat(spec->target, directory, child->name) < 0 ? -errno : 0;
	case S_IFIFO:
	case S_IFSOCK:
		return mknodat(directory, child->name, mode, 0) < 0 ? -errno : 0;
	default:
		/* A device node would be a real one to whoever used the tree on the host. */
		return -EPERM;
	}
}

/* Some host file systems store no owners. The file is made all the same, as on Linux. */
static void hand_over(struct dentry *child, const struct inode_spec *spec)
{
	const struct inode_attr *attr = &child->inode->attr;
	struct attr_change change = { .mode = spec->mode, .uid = spec->uid, .gid = spec->gid };

	if (attr->uid != spec->uid || attr->gid != spec->gid)
		change.fields |= ATTR_UID | ATTR_GID;
	if (spec->mode & MODE_SET_IDS)
		change.fields |= ATTR_MODE;
	if (change.fields)
		host_change(child, &change);
}

int host_create(struct dentry *child, const struct inode_spec *spec, bool unnamed,
		struct inode **made)
{
	struct host_node *node = host_node_attach(child);
	int directory = node ? directory_of(child) : -ENOMEM;
	struct statx found;

	if (directory < 0)
		return directory;
	node->lookup_turn = 0;

	/* The host would say that a hidden name exists. */
	if (node->rules.public_only)
		return -EROFS;

	int result =
		host_check_new_mode(child, spec->mode) ?: make(child, directory, spec, unnamed);
	if (result < 0)
		return result;
	host_changed(child, NULL);

	int fd = host_node_held_fd(child);
	result = fd >= 0 ? host_stat(fd, "", &found) : host_stat(directory, child->name, &found);
	if (result == 0)
		result = host_inode_find(child->parent, &found, made);
	if (result < 0) {
		host_close(&node->fds[HOST_WRITE]);
		return result;
	}
	hand_over(child, spec);
	return 0;
}

int host_link(struct dentry *existing, struct dentry *child)
{
	char name[HOST_FD_NAME_SIZE];
	int result = host_check_plain(existing) ?: host_copy_up(existing, HOST_COPIED_ATTRIBUTES);
	int directory = result ?: directory_of(child);
	int fd = directory < 0 ? directory : host_node_any_fd(existing);

	if (fd < 0)
		return fd;
	if (linkat(AT_FDCWD, host_fd_name(fd, name), directory, child->name, AT_SYMLINK_FOLLOW) < 0)
		return -errno;
	existing->inode->attr.nlink++;
	host_changed(existing, child);
	return 0;
}

/* Others who hold the dentry, such as O_PATH files, must still reach the file afterwards. A large
 * file is held so that it is freed by bulk_close(), and not by the removal. */
static void before_unlink(struct dentry *dentry)
{
	if (dentry->inode && (dentry->references > 1 || host_is_large(dentry)))
		host_node_keep(dentry);
}

static void after_unlink(struct inode *inode)
{
	if (inode_is_dir(inode) || inode->attr.nlink <= 1)
		host_inode_unlinked(inode);
	else
		inode->attr.nlink--;
}

int host_remove(struct dentry *child)
{
	int directory = directory_of(child);

	if (directory < 0)
		return directory;
	before_unlink(child);
	if (unlinkat(directory, child->name, inode_is_dir(child->inode) ? AT_REMOVEDIR : 0) < 0)
		return -errno;
	after_unlink(child->inode);
	host_changed(child, NULL);
	return 0;
}

int host_rename(struct dentry *from, struct dentry *to, unsigned flags)
{
	int result = host_check_plain(from) ?: host_copy_up(from, HOST_COPIED_ATTRIBUTES);

	if (result == 0 && (flags & RENAME_EXCHANGE))
		result = host_check_plain(to) ?: host_copy_up(to, HOST_COPIED_ATTRIBUTES);
	if (result < 0)
		return result;

	int from_directory = directory_of(from);
	int to_directory = directory_of(to);
	bool replaces = to->inode && !(flags & RENAME_EXCHANGE);

	if (from_directory < 0 || to_directory < 0)
		return MIN(from_directory, to_directory);
	if (replaces)
		before_unlink(to);
	if (renameat2(from_directory, from->name, to_directory, to->name, flags) < 0)
		return -errno;
	if (replaces)
		after_unlink(to->inode);
	host_changed(from, to);
	return 0;
}

static bool is_listed(struct dentry *directory, const char *name)
{
	AUTO(dentry_put) struct dentry *child = NULL;

	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return false;
	if (host_is_of_image(directory->inode))
		return !note_is_name(name);
	if (!host_node_of(directory)->rules.public_only)
		return true;
	return dentry_lookup(directory, name, strlen(name), NULL, &child) == 0 && child->inode;
}

static int read_entries(struct dentry *directory, int path_fd, struct buffer *listing)
{
	AUTO(host_close) int fd = host_open(path_fd, ".", O_RDONLY | O_DIRECTORY, 0);
	_Alignas(struct dirent64) char records[ENTRIES_BUFFER_SIZE];
	ssize_t size;

	if (fd < 0)
		return fd;
	while ((size = getdents64(fd, records, sizeof(records))) > 0 && !listing->failed) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *record = (const struct dirent64 *)(records + at);
			unsigned char type = record->d_type;

			if (host_is_of_image(directory->inode))
				type = host_image_entry_type(path_fd, record->d_name, type);
			if (is_listed(directory, record->d_name))
				listing_add(listing, &(struct listing_entry){
							     record->d_name, record->d_ino, type });
			at += record->d_reclen;
		}
	}
	return size < 0 ? -errno : 0;
}

void host_listing_forget(struct host_inode *directory)
{
	listings_kept -= directory->listing.capacity;
	buffer_fini(&directory->listing);
	directory->listing = (struct buffer){ 0 };
	directory->listing_turn = 0;
}

static void keep_listing(struct host_inode *directory, const struct buffer *listing)
{
	if (listing->failed || listings_kept + listing->size > LISTINGS_KEPT_MAX)
		return;
	if (listing->size > 0)
		buffer_add(&directory->listing, listing->data, listing->size);
	listings_kept += directory->listing.capacity;
	directory->listing_turn = directory->listing.failed ? 0 : host_turn;
}

int host_list(struct dentry *dentry, UNUSED struct task *task, struct buffer *listing)
{
	struct host_inode *directory = host_inode_of(dentry->inode);
	bool is_whole = !host_node_of(dentry)->rules.public_only;

	if (is_whole && host_quiet_since(directory, directory->listing_turn)) {
		if (directory->listing.size > 0)
			buffer_add(listing, directory->listing.data, directory->listing.size);
		return 0;
	}

	int fd = host_node_fd(dentry, HOST_PATH);
	if (fd < 0)
		return fd == -ESTALE ? -ENOENT : fd;
	host_listing_forget(directory);
	host_news_asked(dentry);

	int result = read_entries(dentry, fd, listing);
	if (result == 0 && is_whole && host_quiet_since(directory, host_turn))
		keep_listing(directory, listing);
	return result;
}
