#include "vfs/open.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "base/suspend.h"
#include "kernel/cred.h"
#include "kernel/task.h"
#include "kernel/upcalls.h"
#include "vfs/anon_inode.h"
#include "vfs/attr.h"
#include "vfs/deny.h"
#include "vfs/directory.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"
#include "vfs/lease.h"
#include "vfs/mount.h"
#include "vfs/name.h"
#include "vfs/notify.h"
#include "vfs/walk.h"

#define O_TMPFILE_BIT (O_TMPFILE & ~O_DIRECTORY)

static const struct file_ops path_only_ops = { .name = "path", .snapshot = snapshot_file_path };
FILE_KIND(path_only_ops);

static bool writes_data(const struct file *file)
{
	return (file->mode & FILE_WRITABLE) && S_ISREG(file->inode->attr.mode);
}

static void hold_path(struct file *file, const struct path *path)
{
	file->mount = mount_get(path->mount);
	file->dentry = dentry_get(path->dentry);
	file->inode = inode_get(path_inode(path));
}

static void count_as_open(struct file *file)
{
	file->mode |= FILE_OPENED;
	file->inode->opens++;
	if (writes_data(file))
		file->inode->writers++;
}

void file_attach_path(struct file *file, const struct path *path)
{
	hold_path(file, path);
	file->mode &= ~FILE_OPENED;
	if (!(file->flags & O_PATH))
		count_as_open(file);
	if (file->mode & FILE_EXECUTING)
		file->inode->executors++;
}

static struct file *file_at(const struct path *path, unsigned flags)
{
	struct file *file = file_new(&path_only_ops, flags, NULL);

	if (file) {
		hold_path(file, path);
		file->flags |= flags & O_PATH ? 0 : FILE_O_LARGEFILE;
	}
	return file;
}

static void announce_open(struct file *file)
{
	count_as_open(file);
	notify_file(file, IN_OPEN);
}

int path_open_plain(struct task *task, const struct path *path, unsigned flags,
		    struct file **opened)
{
	AUTO(file_put) struct file *file = file_at(path, flags);
	const struct inode *inode = path_inode(path);

	if (!file)
		return -ENOMEM;
	if (!(flags & O_PATH)) {
		int result = S_ISREG(inode->attr.mode) ? inode->sb->ops->open(file, task)
			     : inode_is_dir(inode)     ? directory_open(file)
						       : -ENXIO;
		if (result < 0)
			return result;
		announce_open(file);
	}
	*opened = TAKE(file);
	return 0;
}

int path_open_unchecked(struct task *task, const struct path *path, unsigned flags,
			struct file **opened)
{
	mode_t mode = path_inode(path)->attr.mode;

	if ((flags & O_PATH) || !(S_ISCHR(mode) || S_ISFIFO(mode)))
		return path_open_plain(task, path, flags, opened);

	AUTO(file_put) struct file *file = file_at(path, flags);
	if (!file)
		return -ENOMEM;

	/* A terminal's opener looks for O_NOCTTY, which an open file does not keep. */
	file->flags |= flags & O_NOCTTY;
	might_suspend();

	int result =
		S_ISCHR(mode) ? upcalls.open_device(file, task) : upcalls.open_fifo(file, task);
	if (result < 0)
		return result;
	file->flags &= ~O_NOCTTY;
	announce_open(file);
	*opened = TAKE(file);
	return 0;
}

void vfs_file_release(struct file *file)
{
	if (!file->inode)
		return;
	if (file->mode & FILE_OPENED) {
		notify_file(file, file->mode & FILE_WRITABLE ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
		file->inode->opens--;
		inode_check_gone(file->inode);
		if (writes_data(file))
			file->inode->writers--;
	}
	if (file->mode & FILE_EXECUTING)
		file->inode->executors--;
	dentry_put(file->dentry);
	inode_put(file->inode);
	mount_put(file->mount);
}

static unsigned access_wanted(unsigned flags)
{
	unsigned mask = flags & O_TRUNC ? PERMIT_WRITE : 0;

	if ((flags & O_ACCMODE) != O_WRONLY)
		mask |= PERMIT_READ;
	if ((flags & O_ACCMODE) != O_RDONLY)
		mask |= PERMIT_WRITE;
	return mask;
}

static int may_open(struct task *task, const struct path *path, unsigned flags)
{
	const struct inode *inode = path_inode(path);
	unsigned mask = access_wanted(flags);
	mode_t mode = inode->attr.mode;

	if (S_ISLNK(mode))
		return -ELOOP;
	if (S_ISDIR(mode) && ((mask & PERMIT_WRITE) || (flags & O_CREAT)))
		return -EISDIR;
	if ((S_ISCHR(mode) || S_ISBLK(mode)) && (path->mount->flags & MOUNT_NODEV))
		return -EACCES;

	int result = path_permits(task, path, mask);
	if (result < 0)
		return result;
	return (flags & O_NOATIME) && !attr_is_owner(&inode->attr, task->cred) ? -EPERM : 0;
}

static int check_not_running(const struct inode *inode, unsigned flags)
{
	return (access_wanted(flags) & PERMIT_WRITE) && inode->executors > 0 ? -ETXTBSY : 0;
}

int path_open(struct task *task, const struct path *path, unsigned flags, struct file **opened)
{
	struct file *anonymous = anon_inode_file(path_inode(path));
	AUTO(file_put) struct file *file = NULL;

	if (flags & O_PATH)
		return path_open_unchecked(task, path, flags, opened);
	if (anonymous)
		return anonymous->ops->reopen
			       ? anonymous->ops->reopen(anonymous, task, flags, opened)
			       : -ENXIO;

	int result = may_open(task, path, flags) ?: check_not_running(path_inode(path), flags);
	/* Someone may begin to run the file while a lease holds the open up. */
	if (result == 0)
		result = lease_break(task, path_inode(path), flags)
				 ?: check_not_running(path_inode(path), flags);
	if (result == 0)
		result = path_open_unchecked(task, path, flags, &file);
	if (result == 0 && (flags & O_TRUNC) && S_ISREG(file->inode->attr.mode))
		result = dentry_resize(task, file->dentry, 0);
	if (result == 0)
		*opened = TAKE(file);
	return result;
}

/* Whoever makes a file may open it as they asked, whatever mode they gave it. */
static int create_and_open(struct walk *walk, struct dentry *child,
			   const struct open_request *request, struct file **opened)
{
	struct inode_spec spec = { .mode = S_IFREG | (request->mode & ALLPERMS) };
	struct path path = { walk->at.mount, child };

	int result = name_make(walk->task, &path, &spec, request->flags & O_TMPFILE_BIT);
	if (result == 0)
		result = path_open_plain(walk->task, &path, request->flags, opened);
	if (result == 0)
		(*opened)->mode |= FILE_CREATED;
	return result;
}

/* Returns 1 if the last component was a link, and the walk must go on. */
static int open_last_creating(struct walk *walk, const struct open_request *request,
			      struct file **opened)
{
	AUTO(dentry_put) struct dentry *child = NULL;

	int result = walk_to_parent(walk);
	if (result < 0)
		return result;
	if (walk->kind != WALK_NAME)
		return request->flags & O_EXCL ? -EEXIST : -EISDIR;
	if (walk->slash)
		return -EISDIR;

	result = walk_child(walk, &child);
	if (result < 0)
		return result;
	if (!child->inode && child->mounts == 0)
		return create_and_open(walk, child, request, opened);
	if (request->flags & O_EXCL)
		return -EEXIST;
	result = walk_last(walk, child);
	return result != 0 ? result : path_open(walk->task, &walk->at, request->flags, opened);
}

static int open_unnamed(struct walk *walk, const struct open_request *request, struct file **opened)
{
	static const char name[] = "#unnamed";

	AUTO(dentry_put)
	struct dentry *child = dentry_new(walk->at.dentry, name, sizeof(name) - 1, NULL);
	if (!child)
		return -ENOMEM;

	int result = create_and_open(walk, child, request, opened);
	if (result == 0)
		child->inode->linkable = !(request->flags & O_EXCL);
	return result;
}

static int open_once(struct task *task, int dirfd, const char *name,
		     const struct open_request *request, struct file **opened)
{
	unsigned flags = request->flags;
	bool follow = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
	AUTO(walk_end) struct walk walk = { 0 };
	AUTO(path_put) struct path path = { 0 };

	int result = walk_begin(&walk, task, dirfd, name,
				request->lookup | (follow ? LOOKUP_FOLLOW : 0) |
					(flags & O_DIRECTORY ? LOOKUP_DIRECTORY : 0));
	if (result < 0)
		return result;
	if (flags & O_CREAT) {
		while ((result = open_last_creating(&walk, request, opened)) > 0)
			continue;
		return result;
	}

	result = walk_finish(&walk, &path);
	if (result < 0)
		return result;
	if (flags & O_TMPFILE_BIT)
		return open_unnamed(&walk, request, opened);
	return path_open(task, &path, flags, opened);
}

int path_open_at(struct task *task, int dirfd, const char *name, const struct open_request *request,
		 struct file **opened)
{
	struct open_request checked = *request;

	if (checked.flags & O_PATH)
		checked.flags &= O_PATH_FLAGS;

	unsigned flags = checked.flags;
	if ((flags & O_CREAT) && (flags & O_DIRECTORY))
		return -EINVAL;
	if ((flags & O_TMPFILE_BIT) && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
		return -EINVAL;

	for (unsigned races = 0;; races++) {
		int result = open_once(task, dirfd, name, &checked, opened);
		bool raced = result == -ESTALE || (result == -EEXIST && !(flags & O_EXCL));

		if (!raced || races == WALK_RACES_MAX)
			return result;
	}
}

static int open_exec_once(struct task *task, int dirfd, const char *name, unsigned lookup,
			  struct file **opened)
{
	AUTO(path_put) struct path path = { 0 };

	int result = path_lookup(task, dirfd, name, lookup, &path);
	if (result < 0)
		return result;

	struct inode *inode = path_inode(&path);
	if (!S_ISREG(inode->attr.mode))
		return S_ISLNK(inode->attr.mode) ? -ELOOP : -EACCES;
	result = path_permits(task, &path, PERMIT_EXEC);
	if (result == 0)
		result = deny_check_exec(task, &path, name);
	if (result < 0)
		return result;
	/* A memfd is run through the very descriptor that filled it. */
	if (inode->writers > 0 && path.mount->table)
		return -ETXTBSY;

	result = path_open_plain(task, &path, O_RDONLY, opened);
	if (result < 0)
		return result;
	(*opened)->mode |= FILE_EXECUTING;
	inode->executors++;
	return 0;
}

int path_open_exec(struct task *task, int dirfd, const char *name, unsigned lookup,
		   struct file **opened)
{
	int result = -ESTALE;

	for (unsigned races = 0; result == -ESTALE && races <= WALK_RACES_MAX; races++)
		result = open_exec_once(task, dirfd, name, lookup, opened);
	return result;
}
