/* Extended attributes. Each call comes in three forms, which differ in how they name the file. */
#include "syscall/handlers.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "syscall/path_argument.h"
#include "vfs/xattr.h"

struct subject {
	enum {
		BY_PATH,
		BY_LINK,
		BY_FD
	} form;
	uaddr_t path;
	int fd;
};

/* No call here suspends, so one buffer serves them all. */
static char bytes[XATTR_SIZE_MAX];

static int find(struct task *task, struct subject subject, struct path *found)
{
	if (subject.form == BY_FD)
		return path_from_fd(task, subject.fd, found);
	return path_from_guest(task, AT_FDCWD, subject.path,
			       subject.form == BY_PATH ? LOOKUP_FOLLOW : 0, found);
}

static int key_from_guest(struct task *task, uaddr_t address, char key[XATTR_NAME_MAX + 1])
{
	long length = copy_string_from_guest(task, key, address, XATTR_NAME_MAX + 1);

	return length == 0 || length == -ENAMETOOLONG ? -ERANGE : (int)MIN(length, 0);
}

/* With `size` 0 the guest asks only for the length. Values are data: no copy is kept for audit. */
static long answer(struct task *task, uaddr_t address, size_t size, long length)
{
	struct uio dst = uio_guest(task, address, size);

	if (length <= 0 || size == 0)
		return length;
	if ((size_t)length > size)
		return -ERANGE;
	return uio_copy_out(&dst, bytes, length) == length ? length : -EFAULT;
}

static long get(struct task *task, struct subject subject, uaddr_t name, uaddr_t value, size_t size)
{
	AUTO(path_put) struct path found = { 0 };
	char key[XATTR_NAME_MAX + 1];

	int result = key_from_guest(task, name, key);
	if (result == 0)
		result = find(task, subject, &found);
	if (result < 0)
		return result;
	return answer(task, value, size,
		      xattr_get(task, &found, key, bytes, MIN(size, sizeof(bytes))));
}

static long list(struct task *task, struct subject subject, uaddr_t names, size_t size)
{
	AUTO(path_put) struct path found = { 0 };

	int result = find(task, subject, &found);
	return result < 0 ? result : answer(task, names, size, xattr_list(task, &found, bytes));
}

/* With `value` NULL, removes the attribute. */
static long set(struct task *task, struct subject subject, uaddr_t name, const uaddr_t *value,
		size_t size, unsigned flags)
{
	AUTO(path_put) struct path found = { 0 };
	char key[XATTR_NAME_MAX + 1];

	int result =
		flags & ~(XATTR_CREATE | XATTR_REPLACE) ? -EINVAL : key_from_guest(task, name, key);
	if (result < 0 || size > sizeof(bytes))
		return result < 0 ? result : -E2BIG;
	if (value && size > 0) {
		struct uio src = uio_guest(task, *value, size);

		if (uio_copy_in(&src, bytes, size) != (long)size)
			return -EFAULT;
	}

	result = find(task, subject, &found);
	return result < 0 ? result
			  : xattr_set(task, &found, key, value ? bytes : NULL, size, (int)flags);
}

long sys_getxattr(struct task *task, uaddr_t path, uaddr_t name, uaddr_t value, size_t size)
{
	return get(task, (struct subject){ BY_PATH, .path = path }, name, value, size);
}

long sys_lgetxattr(struct task *task, uaddr_t path, uaddr_t name, uaddr_t value, size_t size)
{
	return get(task, (struct subject){ BY_LINK, .path = path }, name, value, size);
}

long sys_fgetxattr(struct task *task, int fd, uaddr_t name, uaddr_t value, size_t size)
{
	return get(task, (struct subject){ BY_FD, .fd = fd }, name, value, size);
}

long sys_listxattr(struct task *task, uaddr_t path, uaddr_t names, size_t size)
{
	return list(task, (struct subject){ BY_PATH, .path = path }, names, size);
}

long sys_llistxattr(struct task *task, uaddr_t path, uaddr_t names, size_t size)
{
	return list(task, (struct subject){ BY_LINK, .path = path }, names, size);
}

long sys_flistxattr(struct task *task, int fd, uaddr_t names, size_t size)
{
	return list(task, (struct subject){ BY_FD, .fd = fd }, names, size);
}

long sys_setxattr(struct task *task, uaddr_t path, uaddr_t name, uaddr_t value, size_t size,
		  unsigned flags)
{
	return set(task, (struct subject){ BY_PATH, .path = path }, name, &value, size, flags);
}

long sys_lsetxattr(struct task *task, uaddr_t path, uaddr_t name, uaddr_t value, size_t size,
		   unsigned flags)
{
	return set(task, (struct subject){ BY_LINK, .path = path }, name, &value, size, flags);
}

long sys_fsetxattr(struct task *task, int fd, uaddr_t name, uaddr_t value, size_t size,
		   unsigned flags)
{
	return set(task, (struct subject){ BY_FD, .fd = fd }, name, &value, size, flags);
}

long sys_removexattr(struct task *task, uaddr_t path, uaddr_t name)
{
	return set(task, (struct subject){ BY_PATH, .path = path }, name, NULL, 0, 0);
}

long sys_lremovexattr(struct task *task, uaddr_t path, uaddr_t name)
{
	return set(task, (struct subject){ BY_LINK, .path = path }, name, NULL, 0, 0);
}

long sys_fremovexattr(struct task *task, int fd, uaddr_t name)
{
	return set(task, (struct subject){ BY_FD, .fd = fd }, name, NULL, 0, 0);
}
