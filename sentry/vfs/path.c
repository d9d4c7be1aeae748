#include "vfs/path.h"

#include <string.h>

#include "kernel/task.h"
#include "vfs/acl.h"
#include "vfs/anon_inode.h"
#include "vfs/context.h"
#include "vfs/deny.h"
#include "vfs/file.h"
#include "vfs/mount.h"
#include "vfs/walk.h"

struct path path_get(const struct path *path)
{
	return (struct path){ mount_get(path->mount), dentry_get(path->dentry) };
}

void path_put(struct path *path)
{
	dentry_put(TAKE(path->dentry));
	mount_put(TAKE(path->mount));
}

int path_of_file(struct file *file, struct path *path)
{
	if (!file->dentry)
		return anon_inode_new(file, path);
	*path = path_get(&(struct path){ file->mount, file->dentry });
	return 0;
}

int dentry_permits(struct dentry *dentry, struct task *task, const struct cred *cred, unsigned mask)
{
	struct inode *inode = dentry->inode;

	if (!task)
		return 0;

	int result = inode->sb->ops->permit ? inode->sb->ops->permit(inode, task, mask) : 0;
	if (result != 0)
		return result < 0 ? result : 0;
	return acl_permits(dentry, cred, mask);
}

int path_may_change(struct task *task, const struct path *path)
{
	if (path->mount->flags & MOUNT_READ_ONLY)
		return -EROFS;
	return deny_check(task, path, true);
}

int path_permits_as(struct task *task, const struct cred *cred, const struct path *path,
		    unsigned mask)
{
	mode_t mode = path_inode(path)->attr.mode;
	/* Writing to a device, a FIFO or a socket changes nothing that is stored. */
	bool changes = (mask & PERMIT_WRITE) && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));

	if ((mask & PERMIT_EXEC) && S_ISREG(mode) && (path->mount->flags & MOUNT_NOEXEC))
		return -EACCES;

	int result = changes ? path_may_change(task, path) : deny_check(task, path, false);
	return result < 0 ? result : dentry_permits(path->dentry, task, cred, mask);
}

int path_permits(struct task *task, const struct path *path, unsigned mask)
{
	return path_permits_as(task, task->cred, path, mask);
}

bool path_step_up(struct path *path)
{
	if (path->dentry != path->mount->root && path->dentry->parent)
		path->dentry = path->dentry->parent;
	else if (path->dentry == path->mount->root && path->mount->point.mount)
		*path = path->mount->point;
	else
		return false;
	return true;
}

bool path_is_under(const struct path *path, const struct path *root)
{
	struct path up = *path;

	while (!path_equal(&up, root)) {
		if (!path_step_up(&up))
			return false;
	}
	return true;
}

/* Names are built from the end of the buffer backwards. */
static bool prepend(const char *text, char **start, const char *part, size_t length)
{
	if ((size_t)(*start - text) < length)
		return false;
	*start -= length;
	memcpy(*start, part, length);
	return true;
}

int path_format_name(const struct path *path, const struct path *root, char *text, size_t size)
{
	char *start = text + size;
	bool fits = prepend(text, &start, "", 1);

	for (struct path up = *path; fits && !path_equal(&up, root);) {
		const struct dentry *dentry = up.dentry;
		bool named = dentry != up.mount->root;

		if (!path_step_up(&up))
			break;
		if (named)
			fits = prepend(text, &start, dentry->name, dentry->name_length) &&
			       prepend(text, &start, "/", 1);
	}
	if (!fits || (!*start && !prepend(text, &start, "/", 1)))
		return -ENAMETOOLONG;

	size_t length = text + size - start - 1;
	memmove(text, start, length + 1);
	return (int)length;
}

int path_format(const struct path *path, const struct path *root, char *text, size_t size)
{
	static const char deleted[] = " (deleted)";
	struct file *anonymous = anon_inode_file(path_inode(path));

	if (anonymous)
		return file_anon_name(anonymous, text, size);

	int length = path_format_name(path, root, text, size);
	if (length < 0 || !dentry_is_removed(path->dentry))
		return length;
	if (length + sizeof(deleted) > size)
		return -ENAMETOOLONG;
	memcpy(text + length, deleted, sizeof(deleted));
	return length + (int)strlen(deleted);
}

int file_format_path(struct task *viewer, struct file *file, char *text, size_t size)
{
	if (!file->dentry)
		return file_anon_name(file, text, size);
	return path_format(&(struct path){ file->mount, file->dentry }, &viewer->fs->root, text,
			   size);
}
