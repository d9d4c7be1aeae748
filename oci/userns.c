#include "oci/userns.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/io.h"
#include "oci/config.h"

#define FOUNDER_STACK_SIZE (16 * KIB)

const char *oci_id_map_print(const struct oci_id_map *map, struct buffer *text)
{
	for (size_t i = 0; i < map->count; i++)
		buffer_printf(text, "%10u %10u %10u\n", map->ranges[i].container_id,
			      map->ranges[i].host_id, map->ranges[i].size);
	return text->failed ? NULL : text->data;
}

static int exit_at_once(UNUSED void *argument)
{
	return 0;
}

/* Only a process can found a user namespace, but its zombie is enough to reach it by. The child
 * runs no code of the caller's and raises no SIGCHLD, so any caller may do this. */
static pid_t start_founder(void)
{
	_Alignas(max_align_t) char stack[FOUNDER_STACK_SIZE];
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	pid_t pid = clone(exit_at_once, stack + sizeof(stack),
			  CLONE_NEWUSER | CLONE_VM | CLONE_VFORK, NULL);
	pid_t result = pid < 0 ? -errno : pid;

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

static int open_mapped(pid_t founder, const char *uid_map, const char *gid_map)
{
	char path[sizeof("/proc/2147483647")];

	snprintf(path, sizeof(path), "/proc/%d", founder);

	AUTO(close) int folder = open(path, O_PATH | O_CLOEXEC);
	int result = folder < 0 ? -errno : io_write_file(folder, "uid_map", uid_map);

	result = result ?: io_write_file(folder, "gid_map", gid_map);
	if (result < 0)
		return result;

	int userns = openat(folder, "ns/user", O_RDONLY | O_CLOEXEC);
	return userns < 0 ? -errno : userns;
}

int userns_open(const char *uid_map, const char *gid_map, struct error *error)
{
	pid_t founder = start_founder();

	if (founder < 0)
		return error_wrap(error, founder,
				  "cannot make a user namespace for the id mapping");

	int userns = open_mapped(founder, uid_map, gid_map);

	TEMP_FAILURE_RETRY(waitpid(founder, NULL, __WALL));
	if (userns == -EINVAL)
		return error_set(error, userns, "the id mapping has empty or overlapping ranges");
	return userns < 0 ? error_wrap(error, userns, "cannot set up the id mapping") : userns;
}

int userns_map_tree(int userns, int tree, bool recursive, struct error *error)
{
	struct mount_attr attributes = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = userns };
	unsigned how = AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0);

	if (mount_setattr(tree, "", how, &attributes, sizeof(attributes)) == 0)
		return 0;
	if (errno == EINVAL)
		return error_set(error, -EINVAL,
				 "its file system cannot be id-mapped; move it to one that can");
	return error_errno(error, "cannot id-map it, which takes the host's root");
}
