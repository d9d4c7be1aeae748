/* The calls that read directories and change the names in them. */
#include "syscall/handlers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "kernel/uio.h"
#include "syscall/path_argument.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/name.h"
#include "vfs/notify.h"

/* The most that one call returns; the guest calls again for the rest. */
#define ENTRIES_SIZE_MAX (32 * KIB)

struct entry_writer {
	struct dir_context context;
	bool old_layout; /* getdents: the type is the record's last byte, not the one before the
			    name */
	bool full;
	size_t used, room;
	_Alignas(struct dirent64) char records[ENTRIES_SIZE_MAX];
};

static bool write_entry(struct dir_context *context, const char *name, uint64_t ino, unsigned type,
			int64_t next)
{
	struct entry_writer *writer = container_of(context, struct entry_writer, context);
	const size_t header_size = offsetof(struct dirent64, d_type);
	size_t length = strlen(name);
	size_t size = align_up(header_size + 1 + length + 1, sizeof(uint64_t));
	char *record = writer->records + writer->used;

	writer->full = size > writer->room - writer->used;
	if (writer->full)
		return false;

	struct dirent64 header;
	header.d_ino = ino;
	header.d_off = next;
	header.d_reclen = size;
	memset(record, 0, size);
	memcpy(record, &header, header_size);
	memcpy(record + header_size + !writer->old_layout, name, length + 1);
	record[writer->old_layout ? size - 1 : header_size] = (char)type;
	writer->used += size;
	return true;
}

static long read_entries(struct task *task, int fd, struct uio dst, bool old_layout)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	struct entry_writer writer;

	if (!file)
		return -EBADF;
	if (!file->ops->iterate)
		return -ENOTDIR;
	writer.context = (struct dir_context){ write_entry, task };
	writer.old_layout = old_layout;
	writer.full = false;
	writer.used = 0;
	writer.room = MIN(dst.left, sizeof(writer.records));

	int64_t start = file->pos;
	int result = file->ops->iterate(file, &writer.context);
	if (result < 0)
		return result;
	notify_file(file, IN_ACCESS);
	if (writer.used == 0)
		return writer.full ? -EINVAL : 0;
	if (uio_copy_out(&dst, writer.records, writer.used) != (long)writer.used) {
		file->pos = start;
		return -EFAULT;
	}
	return (long)writer.used;
}

long sys_getdents64(struct task *task, int fd, uaddr_t entries, unsigned size)
{
	return read_entries(task, fd, uio_guest(task, entries, size), false);
}

long sys_getdents(struct task *task, int fd, uaddr_t entries, unsigned size)
{
	return read_entries(task, fd, uio_guest(task, entries, size), true);
}

static long create_at(struct task *task, int dirfd, uaddr_t path, const struct inode_spec *spec)
{
	char name[PATH_MAX];

	int result = name_from_guest(task, path, name);
	return result < 0 ? result : name_create(task, (struct name_at){ dirfd, name }, spec, NULL);
}

long sys_mkdirat(struct task *task, int dirfd, uaddr_t path, mode_t mode)
{
	return create_at(
		task, dirfd, path,
		&(struct inode_spec){ .mode = S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)) });
}

long sys_mkdir(struct task *task, uaddr_t path, mode_t mode)
{
	return sys_mkdirat(task, AT_FDCWD, path, mode);
}

long sys_mknodat(struct task *task, int dirfd, uaddr_t path, mode_t mode, unsigned dev)
{
	struct inode_spec spec = { .mode = mode & S_IFMT ? mode : mode | S_IFREG };

	if (S_ISCHR(mode) || S_ISBLK(mode))
		spec.rdev = dev;
	else if (!S_ISREG(spec.mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
		return S_ISDIR(mode) ? -EPERM : -EINVAL;
	return create_at(task, dirfd, path, &spec);
}

long sys_mknod(struct task *task, uaddr_t path, mode_t mode, unsigned dev)
{
	return sys_mknodat(task, AT_FDCWD, path, mode, dev);
}

long sys_symlinkat(struct task *task, uaddr_t target, int dirfd, uaddr_t path)
{
	char text[PATH_MAX];

	int result = name_from_guest(task, target, text);
	if (result < 0 || !text[0])
		return result < 0 ? result : -ENOENT;
	return create_at(task, dirfd, path,
			 &(struct inode_spec){ .mode = S_IFLNK | ACCESSPERMS, .target = text });
}

long sys_symlink(struct task *task, uaddr_t target, uaddr_t path)
{
	return sys_symlinkat(task, target, AT_FDCWD, path);
}

long sys_linkat(struct task *task, int olddirfd, uaddr_t oldpath, int newdirfd, uaddr_t newpath,
		unsigned flags)
{
	unsigned lookup = (flags & AT_SYMLINK_FOLLOW ? LOOKUP_FOLLOW : 0) |
			  (flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0);
	AUTO(path_put) struct path existing = { 0 };
	char name[PATH_MAX];

	if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return -EINVAL;

	int result = path_from_guest(task, olddirfd, oldpath, lookup, &existing);
	if (result == 0)
		result = name_from_guest(task, newpath, name);
	return result < 0 ? result : name_link(task, &existing, (struct name_at){ newdirfd, name });
}

long sys_link(struct task *task, uaddr_t oldpath, uaddr_t newpath)
{
	return sys_linkat(task, AT_FDCWD, oldpath, AT_FDCWD, newpath, 0);
}

long sys_unlinkat(struct task *task, int dirfd, uaddr_t path, unsigned flags)
{
	char name[PATH_MAX];

	int result = flags & ~AT_REMOVEDIR ? -EINVAL : name_from_guest(task, path, name);
	if (result < 0)
		return result;
	return name_remove(task, (struct name_at){ dirfd, name }, flags & AT_REMOVEDIR);
}

long sys_unlink(struct task *task, uaddr_t path)
{
	return sys_unlinkat(task, AT_FDCWD, path, 0);
}

long sys_rmdir(struct task *task, uaddr_t path)
{
	return sys_unlinkat(task, AT_FDCWD, path, AT_REMOVEDIR);
}

long sys_renameat2(struct task *task, int olddirfd, uaddr_t oldpath, int newdirfd, uaddr_t newpath,
		   unsigned flags)
{
	char from[PATH_MAX];
	char to[PATH_MAX];

	if (flags & RENAME_WHITEOUT)
		audit_unsupported(task);
	if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;

	int result = name_from_guest(task, oldpath, from);
	if (result == 0)
		result = name_from_guest(task, newpath, to);
	if (result < 0)
		return result;
	return name_rename(task, (struct name_at){ olddirfd, from },
			   (struct name_at){ newdirfd, to }, flags);
}

long sys_renameat(struct task *task, int olddirfd, uaddr_t oldpath, int newdirfd, uaddr_t newpath)
{
	return sys_renameat2(task, olddirfd, oldpath, newdirfd, newpath, 0);
}

long sys_rename(struct task *task, uaddr_t oldpath, uaddr_t newpath)
{
	return sys_renameat2(task, AT_FDCWD, oldpath, AT_FDCWD, newpath, 0);
}
