#include "unpack/entry.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/limits.h>
#include <sys/stat.h>

#include "base/io.h"
#include "unpack/source.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"
#define NEW_FILE (O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW)
#define HOSTS "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
#define HOSTS_MODE (S_IFREG | 0644)
/* What the builder's own host has left on a file. */
#define FOREIGN_XATTRS "@(security.selinux|@(trusted|user).overlay.*)"

/* A folder of the tree, and a name in it. The name is empty for the root. */
struct place {
	struct file_node *folder;
	char name[PATH_MAX];
};

static bool is_dots(const char *name)
{
	return !*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static int place_find(struct files *files, const char *path, bool makes, struct place *place,
		      struct error *error)
{
	char folder[PATH_MAX] = "", *end = folder;

	*place->name = '\0';
	if (strlen(path) > FILES_PATH_MAX)
		return -ENAMETOOLONG;
	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length == 2 && strncmp(path, "..", length) == 0)
			return error_set(error, -EINVAL, "a path in a layer cannot have \"..\"");
		if (length == 0 || (length == 1 && *path == '.'))
			continue;
		end = stpcpy(stpcpy(end, "/"), place->name);
		*(char *)mempcpy(place->name, path, length) = '\0';
	}
	return files_walk(files, folder, makes, &place->folder, error);
}

static int lay_whiteout(struct files *files, const struct place *place, struct error *error)
{
	const char *name = place->name + strlen(WHITEOUT);
	struct file_node *hidden = files_child(files, place->folder, name);

	if (strcmp(place->name, OPAQUE) == 0)
		return files_hide(files, place->folder, false);
	if (is_dots(name))
		return error_set(error, -EINVAL, "a whiteout must name a file in its folder");
	return hidden ? files_hide(files, hidden, true) : 0;
}

static bool has_xattr(const struct buffer *xattrs, const char *name)
{
	size_t size;

	for (struct reader list = reader_of(xattrs->data, xattrs->size); list.left && !list.failed;
	     reader_blob(&list, &size))
		if (strcmp(reader_string(&list), name) == 0)
			return true;
	return false;
}

/* An archive may have each in two spellings. */
static int take_xattrs(struct files *files, struct file_node *node, struct archive_entry *entry,
		       struct error *error)
{
	const char *name;
	const void *value;
	size_t size;

	buffer_clear(&node->xattrs);
	node->xattrs.limit = NOTE_XATTRS_MAX;
	archive_entry_xattr_reset(entry);
	while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
		if (strlen(name) > XATTR_NAME_MAX || node->xattrs.failed)
			node->xattrs.failed = true;
		else if (fnmatch(FOREIGN_XATTRS, name, FNM_EXTMATCH) != 0 &&
			 !has_xattr(&node->xattrs, name)) {
			buffer_pack_string(&node->xattrs, name);
			buffer_pack_blob(&node->xattrs, value, size);
		}
	}
	if (node->xattrs.failed)
		return error_set(error, -E2BIG, "its extended attributes are too large");
	return files_charge(files, align_up(node->xattrs.size, PAGE_SIZE));
}

static bool is_id(int64_t number)
{
	return number >= 0 && number < UINT32_MAX;
}

static int describe(struct files *files, struct file_node *node, struct archive_entry *entry,
		    struct error *error)
{
	mode_t mode = archive_entry_mode(entry) & (S_IFMT | ALLPERMS);
	bool is_device = S_ISCHR(mode) || S_ISBLK(mode);
	int64_t major = is_device ? (int64_t)archive_entry_rdevmajor(entry) : 0;
	int64_t minor = is_device ? (int64_t)archive_entry_rdevminor(entry) : 0;

	if (!is_id(archive_entry_uid(entry)) || !is_id(archive_entry_gid(entry)) || !is_id(major) ||
	    !is_id(minor))
		return error_set(error, -ERANGE, "its owner or device is out of range");
	node->note = (struct note){ .mode = S_ISLNK(mode) ? S_IFLNK | ACCESSPERMS : mode,
				    .uid = archive_entry_uid(entry),
				    .gid = archive_entry_gid(entry),
				    .major = major,
				    .minor = minor };
	node->mtime =
		(struct timespec){ archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) };
	return take_xattrs(files, node, entry, error);
}

static int write_data(int file, uint64_t size, struct archive *tar, struct error *error)
{
	const void *block;
	size_t length;
	int64_t offset, end = 0;
	int status;

	while ((status = archive_read_data_block(tar, &block, &length, &offset)) == ARCHIVE_OK) {
		if (offset < 0 || (uint64_t)offset + length > size)
			return error_set(error, -EBADMSG, "it has data beyond its size");
		if (offset != end && lseek(file, offset, SEEK_SET) < 0)
			return -errno;

		int result = io_write_all(file, block, length);
		if (result < 0)
			return result;
		end = offset + (int64_t)length;
	}
	if (status != ARCHIVE_EOF)
		return tar_reader_failure(tar, error);
	return (uint64_t)end != size && ftruncate(file, (off_t)size) < 0 ? -errno : 0;
}

static int make_regular(struct files *files, struct file_node *node, const char *path,
			struct archive *tar, uint64_t size, struct error *error)
{
	int result = files_charge(files, size);

	if (result < 0)
		return result;
	node->size = size;
	files->size += size;

	AUTO(close) int file = open(path, NEW_FILE, S_IRUSR | S_IWUSR);
	return file < 0 ? -errno : write_data(file, size, tar, error);
}

static int make(struct files *files, struct file_node *node, struct archive *tar,
		struct archive_entry *entry, struct error *error)
{
	const char *target = archive_entry_symlink(entry) ?: "";
	char room[PATH_MAX];
	const char *path = files_path(node, room);

	switch (note_host_mode(node->note.mode) & S_IFMT) {
	case S_IFREG:
		return make_regular(files, node, path, tar, archive_entry_size(entry), error);
	case S_IFDIR:
		return files_charge(files, PAGE_SIZE) ?: mkdir(path, S_IRWXU) < 0 ? -errno : 0;
	case S_IFLNK:
		return files_charge(files, strlen(target))
			       ?: symlink(target, path) < 0 ? -errno
							    : 0;
	case S_IFIFO:
		return mkfifo(path, S_IRUSR) < 0 ? -errno : 0;
	default:
		return error_set(error, -EINVAL, "a layer cannot hold a file of this type");
	}
}

static bool is_within(const struct file_node *node, const struct file_node *top)
{
	while (node && node != top)
		node = node->parent;
	return node;
}

static int lay_hard_link(struct files *files, const struct place *place, const char *target,
			 struct error *error)
{
	char from[PATH_MAX], to[PATH_MAX];
	struct place there;
	int result = place_find(files, target, false, &there, error);
	const struct file_node *first =
		result == 0 ? files_child(files, there.folder, there.name) : NULL;
	struct file_node *node = files_child(files, place->folder, place->name);

	if (result < 0 && result != -ENOENT)
		return error_wrap(error, result, "its target %s", target);
	if (!first || S_ISDIR(first->note.mode) || (node != first && is_within(first, node)))
		return error_set(error, -ENOENT,
				 "it is a hard link to %s, which is no file of the image", target);
	if (node == first)
		return 0;
	result = files_charge(files, align_up(first->xattrs.size, PAGE_SIZE))
			 ?: files_add(files, place->folder, place->name, &node, error);
	if (result < 0)
		return result;
	node->note = first->note;
	node->mtime = first->mtime;
	if (first->xattrs.size > 0)
		buffer_add(&node->xattrs, first->xattrs.data, first->xattrs.size);
	if (node->xattrs.failed)
		return -ENOMEM;
	return link(files_path(first, from), files_path(node, to)) < 0 ? -errno : 0;
}

int entry_lay(struct files *files, struct archive *tar, struct archive_entry *entry,
	      struct error *error)
{
	struct place place;
	int result = place_find(files, archive_entry_pathname(entry) ?: "", true, &place, error);
	bool is_whiteout = strncmp(place.name, WHITEOUT, strlen(WHITEOUT)) == 0;

	/* Some builders also delete what was in a folder that they have replaced by a file. */
	if (result < 0)
		return is_whiteout && result == -ENOTDIR ? 0 : result;
	if (is_whiteout)
		return lay_whiteout(files, &place, error);

	const char *same_as = archive_entry_hardlink(entry);
	struct file_node *node =
		*place.name ? files_child(files, place.folder, place.name) : files->root;

	/* A folder over a folder keeps what is in it. */
	if (node && S_ISDIR(node->note.mode) && !same_as && S_ISDIR(archive_entry_mode(entry))) {
		node->layer = files->layer;
		return describe(files, node, entry, error);
	}
	if (node == files->root)
		return error_set(error, -ENOTDIR, "the root must be a folder");
	if (same_as)
		return lay_hard_link(files, &place, same_as, error);
	return files_add(files, place.folder, place.name, &node, error)
		?: describe(files, node, entry, error) ?: make(files, node, tar, entry, error);
}

int entry_supply_hosts(struct files *files, struct error *error)
{
	struct file_node *etc = files_child(files, files->root, "etc");
	struct file_node *node = etc ? files_child(files, etc, "hosts") : NULL;
	char path[PATH_MAX];

	if (!etc || !S_ISDIR(etc->note.mode) || (node && (!S_ISREG(node->note.mode) || node->size)))
		return 0;

	int result = files_add(files, etc, "hosts", &node, error);
	if (result < 0)
		return result;
	node->note.mode = HOSTS_MODE;
	node->mtime = etc->mtime;

	AUTO(close) int file = open(files_path(node, path), NEW_FILE, S_IRUSR);
	return file < 0 ? -errno : io_write_all(file, HOSTS, strlen(HOSTS));
}
