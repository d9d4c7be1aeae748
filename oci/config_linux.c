/* The `linux` object, but for its resources and its seccomp profile. */
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "oci/config_parts.h"
#include "oci/names.h"

const char *const oci_namespace_names[OCI_NS_COUNT] = {
	[OCI_NS_PID] = "pid",	    [OCI_NS_NETWORK] = "network", [OCI_NS_MOUNT] = "mount",
	[OCI_NS_IPC] = "ipc",	    [OCI_NS_UTS] = "uts",	  [OCI_NS_USER] = "user",
	[OCI_NS_CGROUP] = "cgroup", [OCI_NS_TIME] = "time",
};

/* The character devices that the sentry serves. No device of the host is ever opened. */
static const struct {
	uint32_t major, minor;
} served_devices[] = {
	{ 1, 3 }, /* null */
	{ 1, 5 }, /* zero */
	{ 1, 7 }, /* full */
	{ 1, 8 }, /* random */
	{ 1, 9 }, /* urandom */
	{ 5, 0 }, /* tty */
	{ 5, 2 }, /* ptmx */
};

/* The sysctls that belong to a namespace, and so to a container. */
static const char *const private_sysctls[] = {
	"net.*",      "fs.mqueue.*", "kernel.msgmax",	"kernel.msgmnb",     "kernel.msgmni",
	"kernel.sem", "kernel.shm*", "kernel.hostname", "kernel.domainname",
};

static void namespace_read(struct oci_config *config, const struct json *node)
{
	int kind = oci_name_read(json_require(node, "type"), oci_namespace_names, OCI_NS_COUNT);
	const struct json *path = json_get(node, "path");

	if (kind < 0)
		return;
	if (config->namespaces[kind].listed) {
		json_fail(node, "the %s namespace appears twice", oci_namespace_names[kind]);
		return;
	}
	config->namespaces[kind].listed = true;
	if (json_string(path) && path->length > 0)
		config->namespaces[kind].path = oci_path_read(path);
}

/* The sentry gives a container all of these, so it cannot have the host's. */
static void namespaces_check(struct oci_config *config, const struct json *node)
{
	static const enum oci_namespace_kind never_shared[] = { OCI_NS_PID, OCI_NS_IPC };
	const struct oci_namespace *namespaces = config->namespaces;

	if (namespaces[OCI_NS_TIME].path)
		json_fail(node, "a time namespace cannot be joined; remove its path");
	if (namespaces[OCI_NS_MOUNT].path)
		oci_warn(&config->warnings, node, "the mount path: guests see only \"mounts\"");
	for (size_t i = 0; json_first(node, JSON_ARRAY) && i < ARRAY_SIZE(never_shared); i++) {
		struct error warning;

		if (namespaces[never_shared[i]].listed)
			continue;
		error_set(&warning, 0,
			  "linux.namespaces has no %s: a sandbox has its own all the same",
			  oci_namespace_names[never_shared[i]]);
		json_allocated(node, strv_add(&config->warnings, warning.text) == 0);
	}
}

void oci_id_map_read(struct oci_id_map *map, const struct json *node)
{
	map->ranges = json_room(node, JSON_ARRAY, sizeof(*map->ranges));
	if (!map->ranges)
		return;
	json_for_each(member, node, JSON_ARRAY)
	{
		struct oci_id_range *range = &map->ranges[map->count++];

		range->container_id = json_unsigned(json_get(member, "containerID"), UINT32_MAX);
		range->host_id = json_unsigned(json_get(member, "hostID"), UINT32_MAX);
		range->size = json_signed(json_require(member, "size"), 1,
					  UINT32_MAX - MAX(range->container_id, range->host_id));
	}
}

static void id_map_read(struct oci_id_map *map, const struct json *node,
			const struct oci_config *config)
{
	oci_id_map_read(map, node);
	if (map->count && !config->namespaces[OCI_NS_USER].listed)
		json_fail(node, "needs a user namespace in linux.namespaces");
}

static bool device_is_served(const struct oci_device *device)
{
	for (size_t i = 0; i < ARRAY_SIZE(served_devices); i++) {
		if (device->major == served_devices[i].major &&
		    device->minor == served_devices[i].minor)
			return S_ISCHR(device->mode);
	}
	return false;
}

static void device_read(struct oci_device *device, const struct json *node)
{
	static const char *const letters[] = { "c", "u", "b", "p" };
	static const uint32_t formats[] = { S_IFCHR, S_IFCHR, S_IFBLK, S_IFIFO };
	int type = oci_name_read(json_require(node, "type"), letters, ARRAY_SIZE(letters));
	const struct json *mode = json_get(node, "fileMode");

	device->path = oci_path_read(json_require(node, "path"));
	device->major = json_unsigned(json_get(node, "major"), UINT32_MAX);
	device->minor = json_unsigned(json_get(node, "minor"), UINT32_MAX);
	device->uid = json_unsigned(json_get(node, "uid"), UINT32_MAX);
	device->gid = json_unsigned(json_get(node, "gid"), UINT32_MAX);
	if (type < 0 || !device->path)
		return;
	device->mode = mode ? json_unsigned(mode, UINT32_MAX) & ALLPERMS : DEFFILEMODE;
	device->mode |= formats[type];
	if (!S_ISFIFO(device->mode) && !device_is_served(device))
		json_fail(node, "%s (%s %u:%u) is a host device, which a sandbox cannot be given",
			  device->path, letters[type], device->major, device->minor);
}

static void devices_read(struct oci_config *config, const struct json *node)
{
	config->devices = json_room(node, JSON_ARRAY, sizeof(*config->devices));
	if (!config->devices)
		return;
	json_for_each(member, node, JSON_ARRAY)
		device_read(&config->devices[config->device_count++], member);
}

static bool sysctl_is_private(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(private_sysctls); i++) {
		if (fnmatch(private_sysctls[i], key, 0) == 0)
			return true;
	}
	return false;
}

static void sysctls_read(struct oci_config *config, const struct json *node)
{
	oci_pairs_read(&config->sysctls, node);
	for (size_t i = 0; i < config->sysctls.count; i++) {
		char *key = config->sysctls.items[i].key;

		/* The same key may be spelled as a path. */
		if (key[strcspn(key, "./")] == '/') {
			for (char *slash = strchr(key, '/'); slash; slash = strchr(slash, '/'))
				*slash = '.';
		}
		if (!sysctl_is_private(key))
			json_fail(node, "\"%s\" is not in a separate kernel namespace", key);
	}
}

static void paths_read(struct strv *paths, const struct json *node)
{
	json_for_each(member, node, JSON_ARRAY)
	{
		AUTO(free) char *path = oci_path_read(member);

		if (path)
			json_allocated(member, strv_add(paths, path) == 0);
	}
}

static void memory_policy_check(const struct json *node)
{
	const char *mode = json_string(json_require(node, "mode"));
	const char *nodes = json_string(json_get(node, "nodes"));

	if ((mode && strcmp(mode, "MPOL_DEFAULT") != 0) || (nodes && *nodes) ||
	    json_first(json_get(node, "flags"), JSON_ARRAY))
		json_fail(node, "only MPOL_DEFAULT is supported; use linux.resources.cpu.mems");
}

static bool is_positive(const struct json *node)
{
	return node && node->type == JSON_NUMBER && node->text[0] != '-' && node->text[0] != '0';
}

/* Linux has dropped these, or kept them as files that do nothing. */
static void obsolete_resources_note(struct strv *warnings, const struct json *node)
{
	const struct json *memory = json_get(node, "memory");
	const struct json *block_io = json_get(node, "blockIO");
	const struct json *hierarchy = json_get(memory, "useHierarchy");
	const struct json *numbers[] = { json_get(memory, "kernel"), json_get(memory, "kernelTCP"),
					 json_get(block_io, "leafWeight") };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (is_positive(numbers[i]))
			oci_warn(warnings, numbers[i], "Linux has retired this resource");
	json_for_each(device, json_get(block_io, "weightDevice"), JSON_ARRAY)
	{
		if (is_positive(json_get(device, "leafWeight")))
			oci_warn(warnings, json_get(device, "leafWeight"),
				 "Linux has retired this resource");
	}
	if (!json_boolean(hierarchy))
		oci_warn(warnings, hierarchy, "memory is always counted as a hierarchy");
}

static void refusals_check(const struct json *node)
{
	static const char *const domains[] = { "LINUX" };
	const struct json *personality = json_get(node, "personality");
	const struct json *rdt = json_get(node, "intelRdt");
	const struct json *devices = json_get(node, "netDevices");

	oci_name_read(json_get(personality, "domain"), domains, ARRAY_SIZE(domains));
	json_for_each(flag, json_get(personality, "flags"), JSON_ARRAY)
		oci_name_read(flag, NULL, 0);
	memory_policy_check(json_get(node, "memoryPolicy"));
	if (rdt)
		json_fail(rdt, "not supported");
	if (json_first(devices, JSON_OBJECT))
		json_fail(devices, "not supported");
	json_for_each(offset, json_get(node, "timeOffsets"), JSON_OBJECT)
	{
		if (json_signed(json_get(offset, "secs"), INT64_MIN, INT64_MAX) ||
		    json_unsigned(json_get(offset, "nanosecs"), UINT32_MAX))
			json_fail(offset, "not supported: guests read the host's clocks");
	}
}

static void mount_label_read(struct oci_config *config, const struct json *label)
{
	if (!json_string(label) || label->length == 0)
		return;
	if (access("/sys/fs/selinux/enforce", F_OK) == 0)
		config->mount_label = json_string_copy(label);
	else
		oci_warn(&config->warnings, label, "this host has no SELinux");
}

void oci_linux_read(struct oci_config *config, const struct json *node)
{
	json_for_each(member, json_get(node, "namespaces"), JSON_ARRAY)
		namespace_read(config, member);
	namespaces_check(config, json_get(node, "namespaces"));
	config->root_propagation = oci_propagation_read(json_get(node, "rootfsPropagation"));
	id_map_read(&config->uid_map, json_get(node, "uidMappings"), config);
	id_map_read(&config->gid_map, json_get(node, "gidMappings"), config);
	devices_read(config, json_get(node, "devices"));
	sysctls_read(config, json_get(node, "sysctl"));
	paths_read(&config->masked_paths, json_get(node, "maskedPaths"));
	paths_read(&config->readonly_paths, json_get(node, "readonlyPaths"));
	config->cgroups_path = json_string_copy(json_get(node, "cgroupsPath"));
	oci_resources_read(&config->resources, json_get(node, "resources"));
	obsolete_resources_note(&config->warnings, json_get(node, "resources"));
	mount_label_read(config, json_get(node, "mountLabel"));
	refusals_check(node);
	oci_seccomp_read(config, json_get(node, "seccomp"));
}
