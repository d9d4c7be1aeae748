#include "launch/idmap.h"

#include "base/auto.h"
#include "base/io.h"
#include "host/child.h"
#include "oci/config.h"
#include "oci/userns.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>

struct map_kind {
	const char *file, *field;
	const char *helper; /* the set-user-ID program that honours /etc/subuid */
};

static const struct map_kind user_ids = { "uid_map", "linux.uidMappings", "newuidmap" };
static const struct map_kind group_ids = { "gid_map", "linux.gidMappings", "newgidmap" };

bool idmap_is_privileged(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

bool idmap_is_needed(const struct oci_config *config)
{
	const struct oci_namespace *user = &config->namespaces[OCI_NS_USER];

	return user->listed ? !user->path : !idmap_is_privileged();
}

static bool map_is_single(const struct oci_id_map *map)
{
	return map->count == 0 || (map->count == 1 && map->ranges[0].size == 1);
}

bool idmap_is_single(const struct oci_config *config)
{
	return idmap_is_needed(config) && map_is_single(&config->uid_map);
}

static int write_proc_file(pid_t pid, const char *name, const char *text)
{
	char path[NAME_MAX];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return io_write_file(AT_FDCWD, path, text);
}

static int run_helper(pid_t pid, const struct map_kind *kind, const struct oci_id_map *map,
		      struct error *error)
{
	AUTO(buffer_fini) struct buffer line = { 0 };
	struct strv words = { 0 };
	pid_t helper = 0;

	buffer_printf(&line, "%s %d", kind->helper, pid);
	for (size_t i = 0; i < map->count; i++)
		buffer_printf(&line, " %u %u %u", map->ranges[i].container_id,
			      map->ranges[i].host_id, map->ranges[i].size);

	int result = line.failed ? -ENOMEM : strv_add_split(&words, line.data, ' ');

	result = result ?: -posix_spawnp(&helper, kind->helper, NULL, NULL, words.items, environ);
	strv_fini(&words);
	if (result < 0)
		return error_wrap(error, result, "%s needs %s (package uidmap)", kind->field,
				  kind->helper);
	if (child_reap(helper) != 0)
		return error_set(error, -EPERM, "%s: refused by %s; see subuid(5)", kind->field,
				 kind->helper);
	return 0;
}

static int map_write(pid_t pid, const struct map_kind *kind, const struct oci_id_map *given,
		     uint32_t own_id, struct error *error)
{
	struct oci_id_range own = { .host_id = own_id, .size = 1 };
	struct oci_id_map map = given->count ? *given : (struct oci_id_map){ &own, 1 };
	AUTO(buffer_fini) struct buffer text = { 0 };
	bool has_root = false;

	for (size_t i = 0; i < map.count; i++)
		has_root |= map.ranges[i].container_id == 0;
	if (!has_root)
		return error_set(error, -EINVAL, "%s: container id 0 is not mapped", kind->field);

	int result = oci_id_map_print(&map, &text) ? write_proc_file(pid, kind->file, text.data)
						   : -ENOMEM;

	if (result == -EPERM && given->count)
		return run_helper(pid, kind, &map, error);
	return result < 0 ? error_wrap(error, result, "cannot write the sandbox's %s", kind->file)
			  : 0;
}

int idmap_write(pid_t pid, const struct oci_config *config, struct error *error)
{
	int result = 0;

	/* Without privilege, a group can be mapped only once setgroups() is given up. */
	if (!idmap_is_privileged() && map_is_single(&config->gid_map))
		result = write_proc_file(pid, "setgroups", "deny");
	if (result < 0)
		return error_wrap(error, result, "cannot set up a user namespace");
	return map_write(pid, &user_ids, &config->uid_map, geteuid(), error)
		       ?: map_write(pid, &group_ids, &config->gid_map, getegid(), error);
}
