/* Reads a cgroup's counters, and watches for its OOM kills. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/syscall.h>

#include "base/auto.h"
#include "oci/cgroup_parts.h"

#ifndef SYS_process_mrelease /* glibc 2.35 */
#define SYS_process_mrelease 448
#endif

char *cgroup_read(const struct cgroup *cgroup, const char *controller, const char *file)
{
	return cgroup_file_read(cgroup_folder(cgroup, controller, NULL), file);
}

int cgroup_read_number(const struct cgroup *cgroup, const char *controller, const char *file,
		       const char *key, uint64_t *value)
{
	AUTO(free) char *text = cgroup_read(cgroup, controller, file);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (key && (strcmp(strsep(&line, " "), key) != 0 || !line))
			continue;
		*value = strncmp(line, "max", strlen("max")) == 0 ? UINT64_MAX
								  : strtoull(line, NULL, DECIMAL);
		return 0;
	}
	return -ENOENT;
}

uint64_t cgroup_read_word(const struct cgroup *cgroup, const char *file, unsigned word)
{
	AUTO(free) char *text = cgroup_file_read(cgroup_folder_of(cgroup, file), file);
	char *rest = text;

	while (word--)
		strsep(&rest, " ");
	return rest && *rest >= '0' && *rest <= '9' ? strtoull(rest, NULL, DECIMAL) : UINT64_MAX;
}

uint64_t cgroup_cpu_quota(const struct cgroup *cgroup)
{
	return cgroup_read_word(cgroup, cgroup_host_is_v2() ? "cpu.max" : "cpu.cfs_quota_us", 0);
}

uint64_t cgroup_cpu_period(const struct cgroup *cgroup)
{
	return cgroup_host_is_v2() ? cgroup_read_word(cgroup, "cpu.max", 1)
				   : cgroup_read_word(cgroup, "cpu.cfs_period_us", 0);
}

uint64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
	uint64_t kills = 0;
	bool v2;

	cgroup_folder(cgroup, "memory", &v2);
	cgroup_read_number(cgroup, "memory", v2 ? "memory.events" : "memory.oom_control",
			   "oom_kill", &kills);
	return kills;
}

static int oom_watch_v2(const char *path)
{
	AUTO(close) int watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

	if (watch < 0 || inotify_add_watch(watch, path, IN_MODIFY) < 0)
		return -errno;
	return fd_take(&watch);
}

static int oom_watch_v1(const char *folder, const char *path)
{
	AUTO(close) int control = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(close) int event = control < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	char request[sizeof("2147483647 2147483647")];

	if (event < 0)
		return -errno;
	snprintf(request, sizeof(request), "%d %d", event, control);

	int status = cgroup_file_write(folder, "cgroup.event_control", request);

	return status < 0 ? status : fd_take(&event);
}

int cgroup_oom_watch(const struct cgroup *cgroup)
{
	AUTO(free) char *path = NULL;
	bool v2;
	const char *folder = cgroup_folder(cgroup, "memory", &v2);

	if (!folder)
		return -ENOENT;
	if (asprintf(&path, "%s/%s", folder, v2 ? "memory.events" : "memory.oom_control") < 0)
		return -ENOMEM;
	return v2 ? oom_watch_v2(path) : oom_watch_v1(folder, path);
}

/* The call refuses any process that is not dying. */
void cgroup_oom_hasten(const struct cgroup *cgroup)
{
	AUTO(free) char *members = cgroup_read(cgroup, "memory", "cgroup.procs");

	for (char *rest = members, *line; (line = strsep(&rest, "\n")) && *line;) {
		AUTO(close)
		int pidfd = (int)syscall(SYS_pidfd_open, strtol(line, NULL, DECIMAL), 0);

		syscall(SYS_process_mrelease, pidfd, 0);
	}
}
