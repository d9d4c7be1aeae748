#include "unpack/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"

#define IMPLIED_FOLDER_MODE (S_IFDIR | 0755)
#define LINKS_MAX 40

static struct file_node *node_new(const char *name, unsigned layer)
{
	struct file_node *node = calloc(1, sizeof(*node) + strlen(name) + 1);

	if (!node)
		return NULL;
	list_init(&node->children);
	node->layer = layer;
	node->note.mode = IMPLIED_FOLDER_MODE;
	memcpy(node->name, name, strlen(name) + 1);
	return node;
}

int files_init(struct files *files, uint64_t limit)
{
	*files = (struct files){ .root = node_new("", 0), .room = limit };
	return files->root ? 0 : -ENOMEM;
}

int files_charge(struct files *files, uint64_t size)
{
	if (size > files->room)
		return -EFBIG;
	files->room -= size;
	return 0;
}

/* It is built from its end, and begins with "." for the root. */
const char *files_path(const struct file_node *node, char path[PATH_MAX])
{
	char *start = path + PATH_MAX;

	*--start = '\0';
	for (; node->parent; node = node->parent) {
		size_t length = strlen(node->name);

		start -= length;
		memcpy(start, node->name, length);
		*--start = '/';
	}
	*--start = '.';
	return start;
}

static uint64_t name_hash(const struct file_node *folder, const char *name)
{
	return hash_bytes(name, strlen(name), (uintptr_t)folder);
}

struct file_node *files_child(const struct files *files, const struct file_node *folder,
			      const char *name)
{
	hash_for_each_match(struct file_node, node, &files->names, link, name_hash(folder, name))
		if (node->parent == folder && strcmp(node->name, name) == 0)
			return node;
	return NULL;
}

/* These two visit a subtree with each folder after all that is in it. */
static struct file_node *first_below(struct file_node *node)
{
	while (!list_is_empty(&node->children))
		node = list_first(&node->children, struct file_node, sibling);
	return node;
}

static struct file_node *next_below(const struct file_node *top, struct file_node *node)
{
	if (node == top)
		return NULL;

	struct file_node *sibling = list_next(&node->parent->children, node, sibling);
	return sibling ? first_below(sibling) : node->parent;
}

static int node_remove(struct files *files, struct file_node *node)
{
	char path[PATH_MAX];

	if (unlinkat(AT_FDCWD, files_path(node, path),
		     S_ISDIR(node->note.mode) ? AT_REMOVEDIR : 0) < 0)
		return -errno;
	files->size -= node->size;
	hash_remove(&files->names, &node->link);
	list_remove(&node->sibling);
	buffer_fini(&node->xattrs);
	free(node);
	return 0;
}

/* Removes the nodes of a subtree that no layer from `kept` on has named. */
static int prune(struct files *files, struct file_node *top, unsigned kept)
{
	int result = 0;

	for (struct file_node *node = first_below(top), *next; node && result == 0; node = next) {
		next = next_below(top, node);
		node->cleared = files->layer;
		if (node->layer < kept)
			result = node_remove(files, node);
	}
	return result;
}

int files_hide(struct files *files, struct file_node *node, bool itself)
{
	if (!itself)
		node->layer = files->layer;
	return node->cleared == files->layer ? 0 : prune(files, node, files->layer);
}

int files_add(struct files *files, struct file_node *folder, const char *name,
	      struct file_node **added, struct error *error)
{
	struct file_node *node = files_child(files, folder, name);
	char path[PATH_MAX];

	if (strlen(name) > NAME_MAX ||
	    strlen(files_path(folder, path)) + strlen(name) > FILES_PATH_MAX)
		return -ENAMETOOLONG;
	if (note_is_name(name))
		return error_set(error, -EINVAL, "it lies within a whiteout");

	int result = files_charge(files, FILES_NAME_COST)
			     ?: node ? prune(files, node, UINT_MAX)
				     : 0;
	if (result < 0)
		return result;
	node = node_new(name, files->layer);
	if (!node)
		return -ENOMEM;
	node->parent = folder;
	list_append(&folder->children, &node->sibling);
	hash_add(&files->names, &node->link, name_hash(folder, name));
	*added = node;
	return 0;
}

static int leads_out(const struct file_node *link, struct error *error)
{
	char path[PATH_MAX];

	return error_set(error, -EXDEV, "the link %s on its path leads out of the image",
			 files_path(link, path) + 1);
}

/* Puts a link's target in front of what is left of a path. */
static int splice_target(const struct file_node *link, char rest[PATH_MAX], size_t done)
{
	char path[PATH_MAX], target[PATH_MAX];
	ssize_t length = readlink(files_path(link, path), target, sizeof(target));
	size_t left = strlen(rest + done);

	if (length < 0)
		return -errno;
	if (length + 1 + left >= PATH_MAX)
		return -ENAMETOOLONG;
	memmove(rest + length + 1, rest + done, left + 1);
	memcpy(rest, target, length);
	rest[length] = '/';
	return 0;
}

/* Replaces a link by the folder that it leads to, with the image's root as the root. */
static int follow(const struct files *files, struct file_node **node, struct error *error)
{
	struct file_node *at = *node;
	char rest[PATH_MAX] = "", name[PATH_MAX];
	size_t done = 0;

	for (int links = 0; at;) {
		if (S_ISLNK(at->note.mode)) {
			int result = ++links > LINKS_MAX ? -ELOOP : splice_target(at, rest, done);

			if (result < 0)
				return result;
			at = *rest == '/' ? files->root : at->parent;
			done = 0;
		}
		if (!S_ISDIR(at->note.mode))
			return -ENOTDIR;
		done += strspn(rest + done, "/");

		size_t length = strcspn(rest + done, "/");
		if (length == 0) {
			*node = at;
			return 0;
		}
		*(char *)mempcpy(name, rest + done, length) = '\0';
		done += length;
		if (strcmp(name, ".") != 0)
			at = strcmp(name, "..") == 0 ? at->parent : files_child(files, at, name);
	}
	return leads_out(*node, error);
}

static int imply_folder(struct files *files, struct file_node *folder, const char *name,
			struct file_node **added, struct error *error)
{
	char path[PATH_MAX];
	int result = files_charge(files, PAGE_SIZE) ?: files_add(files, folder, name, added, error);

	return result ?: mkdir(files_path(*added, path), S_IRWXU) < 0 ? -errno : 0;
}

int files_walk(struct files *files, const char *path, bool makes, struct file_node **folder,
	       struct error *error)
{
	AUTO(free) char *copy = strdup(path);
	struct file_node *at = files->root;

	if (!copy)
		return -ENOMEM;
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		if (!*name || strcmp(name, ".") == 0)
			continue;

		struct file_node *next = files_child(files, at, name);
		int result = 0;

		if (!next)
			result = makes ? imply_folder(files, at, name, &next, error) : -ENOENT;
		else if (S_ISLNK(next->note.mode))
			result = follow(files, &next, error);
		else if (!S_ISDIR(next->note.mode))
			result = -ENOTDIR;
		if (result < 0)
			return result;
		at = next;
	}
	*folder = at;
	for (; makes && at; at = at->parent)
		at->layer = files->layer;
	return 0;
}

static const char *note_path(const struct file_node *node, enum note_part part, char path[PATH_MAX])
{
	char folder[PATH_MAX], name[NOTE_NAME_SIZE];

	snprintf(path, PATH_MAX, "%s/%s", files_path(node->parent ?: node, folder),
		 note_name(part, node->name, name));
	return path;
}

static int write_note(const struct file_node *node)
{
	char path[PATH_MAX], text[NOTE_TEXT_SIZE];
	struct note note = node->note;

	note.has_xattrs = node->xattrs.size > 0;
	if (!note.uid && !note.gid && !note.has_xattrs && note_host_mode(note.mode) == note.mode)
		return 0;
	if (symlink(note_format(&note, text), note_path(node, NOTE_STATUS, path)) < 0)
		return -errno;
	if (!note.has_xattrs)
		return 0;

	AUTO(close)
	int file = open(note_path(node, NOTE_XATTRS, path), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
	return file < 0 ? -errno : io_write_all(file, node->xattrs.data, node->xattrs.size);
}

static int settle(const struct file_node *node, const char *path)
{
	const struct timespec times[] = { node->mtime, node->mtime };
	mode_t mode = note_host_mode(node->note.mode);

	if (!S_ISLNK(mode) && chmod(path, mode & ALLPERMS) < 0)
		return -errno;
	return utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

int files_finish(struct files *files, struct error *error)
{
	for (struct file_node *node = first_below(files->root); node;
	     node = next_below(files->root, node)) {
		char room[PATH_MAX];
		const char *path = files_path(node, room);
		int result = write_note(node) ?: settle(node, path);

		if (result < 0)
			return error_wrap(error, result, "%s", path);
	}
	return 0;
}
