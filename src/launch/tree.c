#include "launch/tree.h"

#include "base/auto.h"
#include "base/buffer.h"
#include "oci/config.h"
#include "oci/userns.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define ALWAYS (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)
#define ACCESS_TIMES (MS_NOATIME | MS_RELATIME | MS_STRICTATIME)
#define STOPS_EVENTS (MS_PRIVATE | MS_UNBINDABLE)

/* The kernel takes no longer value for one option of a file system. */
#define SECOND_WORK_FOLDER "again"
#define OPTION_VALUE_MAX 255
#define SPARE_ID (UINT32_MAX - 1)

static int tree_set(int tree, bool recursive, struct mount_attr attributes)
{
	unsigned how = AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0);

	return mount_setattr(tree, "", how, &attributes, sizeof(attributes)) < 0 ? -errno : 0;
}

static int tree_restrict(int tree, unsigned long flags)
{
	struct mount_attr attributes = {
		.attr_set = ALWAYS | (flags & MS_RDONLY ? MOUNT_ATTR_RDONLY : 0),
		.propagation = MS_SLAVE,
	};

	return tree_set(tree, true, attributes);
}

int tree_clone(const char *path, unsigned long flags)
{
	unsigned how = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (flags & MS_REC ? AT_RECURSIVE : 0);
	AUTO(close) int tree = open_tree(AT_FDCWD, path, how);

	return tree < 0 ? -errno : tree_restrict(tree, flags) ?: fd_take(&tree);
}

/* A guest cannot mount, so to it a shared mount is a slave and an unbindable one is private. */
static int set_propagation(int tree, unsigned long propagation)
{
	if (!(propagation & STOPS_EVENTS))
		return 0;
	return tree_set(tree, propagation & MS_REC,
			(struct mount_attr){ .propagation = MS_PRIVATE });
}

/* What lies under one of the sentry's overlays must not change its shape. */
static unsigned long propagation_of(const struct oci_config *config, const struct oci_mount *mount)
{
	if (mount->overlay)
		return MS_PRIVATE | MS_REC;
	if (mount->propagation)
		return mount->propagation;
	return config->root_propagation & MS_REC ? config->root_propagation : 0;
}

/* It is the host that keeps the access times of its files. */
static int set_access_times(int tree, const struct oci_mount *mount)
{
	unsigned long named = mount->flags | mount->cleared_flags;
	struct mount_attr attributes = { 0 };

	if (named & ACCESS_TIMES) {
		attributes.attr_clr = MOUNT_ATTR__ATIME;
		attributes.attr_set = mount->flags & MS_STRICTATIME ? MOUNT_ATTR_STRICTATIME
				      : mount->flags & MS_NOATIME   ? MOUNT_ATTR_NOATIME
								    : MOUNT_ATTR_RELATIME;
	}
	if (mount->flags & MS_NODIRATIME)
		attributes.attr_set |= MOUNT_ATTR_NODIRATIME;
	else if (named & MS_NODIRATIME)
		attributes.attr_clr |= MOUNT_ATTR_NODIRATIME;
	return attributes.attr_set || attributes.attr_clr ? tree_set(tree, true, attributes) : 0;
}

static uint32_t host_id_of_root(const struct oci_id_map *map, uint32_t otherwise)
{
	for (size_t i = 0; i < map->count; i++)
		if (map->ranges[i].container_id == 0)
			return map->ranges[i].host_id;
	return otherwise;
}

/* The sentry makes each file as itself and then hands it over, and the host lets nobody make a file
 * through a mapping that lacks their id. So a mapping without the sentry's gets it as a spare. */
static const char *print_with_sentry(const struct oci_id_map *map, uint32_t sentry,
				     struct buffer *text)
{
	struct oci_id_range spare = { .container_id = SPARE_ID, .host_id = sentry, .size = 1 };
	bool has_sentry = false;

	for (size_t i = 0; i < map->count; i++)
		has_sentry |= sentry - map->ranges[i].host_id < map->ranges[i].size;
	oci_id_map_print(map, text);
	return oci_id_map_print(&(struct oci_id_map){ &spare, !has_sentry }, text);
}

static int open_id_mapping(const struct oci_config *config, const struct oci_mount *mount,
			   struct error *error)
{
	const char *joined = config->namespaces[OCI_NS_USER].path;
	bool has_own = mount->uid_map.count > 0;
	AUTO(buffer_fini) struct buffer users = { 0 };
	AUTO(buffer_fini) struct buffer groups = { 0 };

	if (!has_own && joined) {
		int userns = open(joined, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		return userns < 0 ? error_errno(error, "%s", joined) : userns;
	}
	if (!print_with_sentry(has_own ? &mount->uid_map : &config->uid_map,
			       host_id_of_root(&config->uid_map, geteuid()), &users) ||
	    !print_with_sentry(has_own ? &mount->gid_map : &config->gid_map,
			       host_id_of_root(&config->gid_map, getegid()), &groups))
		return -ENOMEM;
	return userns_open(users.data, groups.data, error);
}

static int set_id_mapping(int tree, const struct oci_config *config, const struct oci_mount *mount,
			  struct error *error)
{
	if (mount->id_mapping == OCI_ID_MAPPING_NONE)
		return 0;

	AUTO(close) int userns = open_id_mapping(config, mount, error);

	if (userns < 0)
		return userns;
	return userns_map_tree(userns, tree, mount->id_mapping == OCI_ID_MAPPING_RECURSIVE, error);
}

/* Takes the next of a mount's options. Returns 1, 0 at the end, or a negative errno. A value in
 * double quotes, such as an SELinux context, may hold commas. */
static int option_next(char **rest, char **name, char **value)
{
	char *at = *rest ? *rest + strspn(*rest, ",") : NULL;

	if (!at || !*at)
		return 0;

	size_t size = strcspn(at, "=,");

	*name = strndup(at, size);
	*rest = at + size;
	if (**rest != '=')
		return *name ? 1 : -ENOMEM;

	bool quoted = (*rest)[1] == '"';

	at = *rest + 1 + quoted;
	size = strcspn(at, quoted ? "\"" : ",");
	if (quoted && !at[size])
		return -EINVAL;
	*value = strndup(at, size);
	*rest = at + size + quoted;
	return *name && *value ? 1 : -ENOMEM;
}

static int overlay_configure(int context, const struct oci_mount *mount, struct error *error)
{
	for (char *rest = mount->data;;) {
		AUTO(free) char *name = NULL;
		AUTO(free) char *value = NULL;
		int result = option_next(&rest, &name, &value);

		if (result <= 0)
			return result;
		if (value && strlen(value) > OPTION_VALUE_MAX)
			return error_set(
				error, -EINVAL,
				"%s is longer than %d bytes; mount it on the host, and bind it",
				name, OPTION_VALUE_MAX);
		if (fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, name, value,
			     0) < 0)
			return error_errno(error, "the option \"%s%s%s\"", name, value ? "=" : "",
					   value ?: "");
	}
}

static int overlay_open(const struct oci_mount *mount, struct error *error)
{
	AUTO(close) int context = fsopen("overlay", FSOPEN_CLOEXEC);
	int result = context < 0 ? -errno : overlay_configure(context, mount, error);

	if (result < 0)
		return result;
	if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return error_errno(error, "the host refuses \"%s\" (dmesg may say why)",
				   mount->data ?: "");

	AUTO(close) int tree = fsmount(context, FSMOUNT_CLOEXEC, 0);

	return tree < 0 ? -errno : tree_restrict(tree, mount->flags) ?: fd_take(&tree);
}

static bool is_host_overlay(const struct oci_mount *mount)
{
	return strcmp(mount->type, "overlay") == 0;
}

static int open_with_options(const struct oci_config *config, const struct oci_mount *mount,
			     struct error *error)
{
	unsigned long flags = mount->flags | (mount->overlay ? MS_RDONLY : 0);
	AUTO(close)
	int tree = is_host_overlay(mount) ? overlay_open(mount, error)
					  : tree_clone(mount->source, flags);
	int result = tree < 0 ? tree : set_propagation(tree, propagation_of(config, mount));

	if (result < 0)
		return result;
	result = set_access_times(tree, mount);
	if (result < 0)
		return error_wrap(error, result, "cannot change how it keeps access times");
	return set_id_mapping(tree, config, mount, error) ?: fd_take(&tree);
}

int tree_open(const struct oci_config *config, const struct oci_mount *mount, struct error *error)
{
	int tree = open_with_options(config, mount, error);

	if (tree < 0)
		return error_wrap(error, tree, "cannot mount %s at %s",
				  is_host_overlay(mount) ? "an overlay" : mount->source,
				  mount->destination);
	return tree;
}

int tree_open_root(const struct oci_config *config, bool read_only, bool overlaid,
		   struct error *error)
{
	struct oci_mount root = { .type = "bind",
				  .source = config->root,
				  .flags = MS_REC | (read_only ? MS_RDONLY : 0),
				  .propagation = config->root_propagation,
				  .overlay = overlaid };
	int tree = open_with_options(config, &root, error);

	return tree < 0 ? error_wrap(error, tree, "root.path: %s", config->root) : tree;
}

bool tree_needs_privilege(const struct oci_mount *mount)
{
	return is_host_overlay(mount) || mount->id_mapping != OCI_ID_MAPPING_NONE ||
	       (mount->flags | mount->cleared_flags) & (ACCESS_TIMES | MS_NODIRATIME);
}

static int add_resolved(struct strv *sources, const char *path)
{
	AUTO(free) char *resolved = realpath(path, NULL);

	return resolved ? strv_add(sources, resolved) : -errno;
}

/* Layers are parted by colons, and a backslash takes the next character as it is. */
static int add_layers(struct strv *sources, char *layers, bool is_list)
{
	int result = 0;

	while (result == 0 && *layers) {
		char *start = layers, *end = layers;

		for (; *layers && !(is_list && *layers == ':'); layers++) {
			layers += *layers == '\\' && layers[1];
			*end++ = *layers;
		}
		layers += *layers == ':';
		*end = '\0';
		result = *start ? add_resolved(sources, start) : 0;
	}
	return result;
}

/* A later option takes the place of an earlier one. */
static int add_work_folder(struct oci_mount *mount, const char *beneath, struct strv *made)
{
	AUTO(free) char *folder = NULL;
	char *data;

	if (asprintf(&folder, "%s/" SECOND_WORK_FOLDER, beneath) < 0) {
		folder = NULL;
		return -ENOMEM;
	}
	if (mkdir(folder, S_IRWXU) < 0 && errno != EEXIST)
		return -errno;
	if (asprintf(&data, "%s,workdir=\"%s\",index=off", mount->data, folder) < 0)
		return -ENOMEM;
	free(mount->data);
	mount->data = data;
	return strv_add(made, folder);
}

int tree_allow_second_mount(struct oci_mount *mount, struct strv *made)
{
	for (char *rest = is_host_overlay(mount) ? mount->data : NULL;;) {
		AUTO(free) char *name = NULL;
		AUTO(free) char *value = NULL;
		int result = option_next(&rest, &name, &value);

		if (result <= 0)
			return result;
		if (value && strcmp(name, "workdir") == 0)
			return add_work_folder(mount, value, made);
	}
}

int tree_list_sources(const struct oci_mount *mount, struct strv *sources)
{
	if (!is_host_overlay(mount))
		return add_resolved(sources, mount->source);
	for (char *rest = mount->data;;) {
		AUTO(free) char *name = NULL;
		AUTO(free) char *value = NULL;
		int result = option_next(&rest, &name, &value);

		if (result <= 0)
			return result;
		if (value && strcmp(name, "lowerdir+") == 0)
			result = add_resolved(sources, value);
		else if (value && (strcmp(name, "lowerdir") == 0 || strcmp(name, "upperdir") == 0))
			result = add_layers(sources, value, strcmp(name, "lowerdir") == 0);
		if (result < 0)
			return result;
	}
}
