#include "review/xattrs.h"

#include <errno.h>
#include <linux/limits.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <linux/xattr.h>

#include "base/auto.h"
#include "base/hash.h"

static const char *const list_names[] = { XATTR_NAME_POSIX_ACL_ACCESS,
					  XATTR_NAME_POSIX_ACL_DEFAULT };

/* An O_PATH descriptor has its attributes by this name only. */
static const char *name_of(int fd, char path[NAME_MAX])
{
	snprintf(path, NAME_MAX, "/proc/self/fd/%d", fd);
	return path;
}

static bool is_carried(const char *name)
{
	return strcmp(name, XATTR_NAME_POSIX_ACL_ACCESS) == 0 ||
	       strncmp(name, XATTR_USER_PREFIX, XATTR_USER_PREFIX_LEN) == 0;
}

int xattrs_carry_over(int old, int draft)
{
	AUTO(free) char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
	char path[NAME_MAX];
	bool has_list = false;

	if (!names)
		return -ENOMEM;

	char *value = names + XATTR_LIST_MAX;
	ssize_t total = listxattr(name_of(old, path), names, XATTR_LIST_MAX);
	if (total < 0)
		return errno == EOPNOTSUPP ? 0 : -errno;
	for (const char *name = names; name < names + total; name += strlen(name) + 1) {
		if (!is_carried(name))
			continue;

		ssize_t size = getxattr(path, name, value, XATTR_SIZE_MAX);
		/* A list may take away the right to write the others. */
		if (size < 0 || fchmod(draft, S_IRUSR | S_IWUSR) < 0 ||
		    fsetxattr(draft, name, value, size, 0) < 0)
			return -errno;
		has_list |= strcmp(name, XATTR_NAME_POSIX_ACL_ACCESS) == 0;
	}
	/* The draft may have inherited one. */
	if (!has_list && fremovexattr(draft, XATTR_NAME_POSIX_ACL_ACCESS) < 0)
		return errno == ENODATA || errno == EOPNOTSUPP ? 0 : -errno;
	return 0;
}

static uint64_t sum_list(size_t kind, const char *list, size_t size)
{
	const size_t step = sizeof(struct posix_acl_xattr_entry);
	uint64_t sum = kind + 1;

	for (size_t at = sizeof(struct posix_acl_xattr_header); at + step <= size; at += step)
		sum = hash_stable_bytes(list + at, offsetof(struct posix_acl_xattr_entry, e_id),
					sum);
	return sum;
}

uint64_t xattrs_sum_lists(struct reader xattrs)
{
	uint64_t sum = 0;

	while (xattrs.left > 0 && !xattrs.failed) {
		size_t size = 0;
		const char *name = reader_string(&xattrs);
		const char *value = reader_blob(&xattrs, &size);

		for (size_t kind = 0; kind < ARRAY_SIZE(list_names); kind++)
			sum += strcmp(name, list_names[kind]) == 0 ? sum_list(kind, value, size)
								   : 0;
	}
	return sum;
}

uint64_t xattrs_sum_lists_of(int fd)
{
	AUTO(free) char *value = malloc(XATTR_SIZE_MAX);
	char path[NAME_MAX];
	uint64_t sum = 0;

	for (size_t kind = 0; value && kind < ARRAY_SIZE(list_names); kind++) {
		ssize_t size = getxattr(name_of(fd, path), list_names[kind], value, XATTR_SIZE_MAX);

		sum += size > 0 ? sum_list(kind, value, size) : 0;
	}
	return sum;
}
