/* Whether the caller can have a cgroup that it has not asked for. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "oci/cgroup_parts.h"

static bool has_limit(const char *folder, const char *file)
{
	AUTO(free) char *text = cgroup_file_read(folder, file);

	return text && strncmp(text, "max", strlen("max")) != 0;
}

/* Only the host's root, which has no type, can have processes and also give controllers to its
 * children. The root that a container sees cannot. */
static bool can_be_parent(const char *folder)
{
	AUTO(free) char *type = cgroup_file_read(folder, "cgroup.type");
	AUTO(free) char *members = type ? cgroup_file_read(folder, "cgroup.procs") : NULL;
	char entrance[PATH_MAX + NAME_MAX];

	snprintf(entrance, sizeof(entrance), "%s/cgroup.procs", folder);
	return faccessat(AT_FDCWD, entrance, W_OK, AT_EACCESS) == 0 &&
	       (!type || (strcmp(type, "domain\n") == 0 && members && !*members));
}

bool cgroup_is_on_offer(void)
{
	if (!cgroup_host_is_v2())
		return true;

	AUTO(free) char *lines = cgroup_file_read("/proc/self", "cgroup");
	const char *own = lines ? strstr(lines, "0::/") : NULL;
	char folder[PATH_MAX];

	if (!own || strstr(own, "/.."))
		return false;
	own += strlen("0::");
	snprintf(folder, sizeof(folder), CGROUP_MOUNT "%.*s", (int)strcspn(own, "\n"), own);
	if (has_limit(folder, "memory.max") || has_limit(folder, "cpu.max"))
		return false;
	*strrchr(folder, '/') = '\0';
	return can_be_parent(folder);
}
