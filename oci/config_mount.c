/* The `mounts` list. To the kernel's options, the spec and the engines add a few. */
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#include "base/spelling.h"
#include "oci/config_parts.h"
#include "oci/mount_flags.h"
#include "oci/names.h"

#define PROPAGATION_FLAGS (MS_PRIVATE | MS_SLAVE | MS_SHARED | MS_UNBINDABLE)

/* These belong to a whole file system, so a bind mount has those of its source. */
#define FILE_SYSTEM_FLAGS (MS_SYNCHRONOUS | MS_DIRSYNC | MS_I_VERSION | MS_LAZYTIME)

/* A mount as config.json words it. */
struct wording {
	const char *destination, *type, *source;
	struct strv options;
};

/* The host mounts the first two, and the sentry the rest. */
static const char *const mount_types[] = {
	"bind",	  "overlay", "tmpfs",  "ramfs",	  "proc",   "sysfs",
	"devpts", "mqueue",  "cgroup", "cgroup2", "socket",
};

/* Every option here holds for all of a bind mount's tree, so "rro" is "ro", and so on. */
static const char *const recursive_options[] = {
	"rro",	     "rrw",	    "rnosuid",	    "rsuid",	      "rnodev",	      "rdev",
	"rnoexec",   "rexec",	    "rnoatime",	    "ratime",	      "rnodiratime",  "rdiratime",
	"rrelatime", "rnorelatime", "rstrictatime", "rnostrictatime", "rnosymfollow", "rsymfollow",
};

int oci_mount_option_names(struct strv *names)
{
	int status = strv_add_split(names, "defaults,idmap,ridmap,tmpcopyup", ',');

	for (size_t i = 0; i < ARRAY_SIZE(recursive_options) && status == 0; i++)
		status = strv_add(names, recursive_options[i]);
	for (const struct mount_flag *row = mount_flags; row->name && status == 0; row++) {
		if (!(row->bits & (MS_MOVE | MS_REMOUNT | MS_MANDLOCK)))
			status = strv_add(names, row->name);
	}
	return status;
}

static const struct mount_flag *kernel_option_find(const char *option)
{
	for (size_t i = 0; i < ARRAY_SIZE(recursive_options); i++) {
		if (strcmp(option, recursive_options[i]) == 0)
			option++;
	}
	return mount_flag_find(option);
}

unsigned long oci_propagation_read(const struct json *node)
{
	const char *name = json_string(node);
	const struct mount_flag *row = name ? kernel_option_find(name) : NULL;

	if (row && row->bits & PROPAGATION_FLAGS)
		return row->bits;
	if (name && *name)
		json_fail(node, "\"%s\" is not private, slave, shared or unbindable", name);
	return 0;
}

static void flag_apply(struct oci_mount *mount, const struct mount_flag *row)
{
	unsigned long flags = row->bits;

	if (flags & PROPAGATION_FLAGS) {
		mount->propagation = flags;
	} else if (row->clears) {
		mount->flags &= ~flags;
		mount->cleared_flags |= flags;
	} else {
		mount->flags |= flags;
		mount->cleared_flags &= ~flags;
	}
}

static const char *flag_why_ignored(const struct oci_mount *mount, const struct mount_flag *row)
{
	if (row->clears)
		return NULL;
	if (row->bits & MS_MANDLOCK)
		return "Linux no longer has mandatory locks";
	if (row->bits & FILE_SYSTEM_FLAGS && oci_mount_is_hosts(mount))
		return "the host's file system decides that";
	return NULL;
}

static int data_apply(struct oci_mount *mount, const char *option, const char **why_ignored,
		      struct error *error)
{
	int status = oci_mount_data_judge(mount->type, option, why_ignored, error);
	char *longer;

	if (status < 0 || *why_ignored)
		return status;
	if (asprintf(&longer, "%s%s%s", mount->data ?: "", mount->data ? "," : "", option) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	free(mount->data);
	mount->data = longer;
	return 0;
}

static int option_apply(struct oci_mount *mount, const char *option, const char **why_ignored,
			struct error *error)
{
	const struct mount_flag *row = kernel_option_find(option);

	if (row && row->bits & (MS_MOVE | MS_REMOUNT))
		return error_set(error, -EINVAL,
				 "the option \"%s\" is not supported; list each mount once",
				 option);
	if (row) {
		flag_apply(mount, row);
		*why_ignored = flag_why_ignored(mount, row);
	} else if (strcmp(option, "idmap") == 0) {
		mount->id_mapping = OCI_ID_MAPPING_TOP;
	} else if (strcmp(option, "ridmap") == 0) {
		mount->id_mapping = OCI_ID_MAPPING_RECURSIVE;
	} else if (strcmp(option, "tmpcopyup") == 0) {
		mount->copy_up =
			strcmp(mount->type, "tmpfs") == 0 || strcmp(mount->type, "ramfs") == 0;
		*why_ignored = mount->copy_up ? NULL : "only a tmpfs or ramfs starts as a copy";
	} else if (*option && strcmp(option, "defaults") != 0) {
		return data_apply(mount, option, why_ignored, error);
	}
	return 0;
}

static int options_apply(struct oci_mount *mount, const struct strv *options, struct strv *warnings,
			 struct error *error)
{
	for (size_t i = 0; i < options->count; i++) {
		const char *why_ignored = NULL;
		struct error warning;
		int status = option_apply(mount, options->items[i], &why_ignored, error);

		if (status < 0)
			return status;
		if (!why_ignored)
			continue;
		error_set(&warning, 0, "ignoring the option \"%s\" of %s: %s", options->items[i],
			  mount->destination, why_ignored);
		if (strv_add(warnings, warning.text) < 0)
			return error_set(error, -ENOMEM, "out of memory");
	}
	return 0;
}

static int type_check(const char *type, struct error *error)
{
	struct spelling guess = { .typed = type };

	for (size_t i = 0; i < ARRAY_SIZE(mount_types); i++) {
		if (strcmp(type, mount_types[i]) == 0)
			return 0;
		spelling_consider(&guess, mount_types[i]);
	}
	return error_set(error, -EINVAL, "the sandbox cannot mount type \"%s\"%s", type,
			 *spelling_hint(&guess) ? guess.hint
						: "; mount it on the host, and bind it");
}

bool oci_mount_is_hosts(const struct oci_mount *mount)
{
	return strcmp(mount->type, "bind") == 0 || strcmp(mount->type, "overlay") == 0;
}

static bool is_bind(const struct wording *wording)
{
	for (size_t i = 0; i < wording->options.count; i++) {
		const struct mount_flag *row = kernel_option_find(wording->options.items[i]);

		if (row && row->bits & MS_BIND)
			return true;
	}
	return wording->type && strcmp(wording->type, "bind") == 0;
}

static int mount_describe(struct oci_mount *mount, const char *bundle,
			  const struct wording *wording, struct error *error)
{
	bool binds = is_bind(wording);
	const char *type = binds ? "bind" : wording->type;
	const char *source = wording->source;

	if (!wording->destination || !*wording->destination)
		return error_set(error, -EINVAL, "\"destination\" is missing");
	if (!type)
		return error_set(error, -EINVAL, "\"type\" is missing");
	if (binds && (!source || !*source))
		return error_set(error, -EINVAL, "a bind mount needs a \"source\"");

	mount->flags = binds ? MS_BIND : 0;
	mount->destination = oci_path_join("/", wording->destination);
	mount->type = strdup(type);
	mount->source = binds ? oci_path_join(bundle ?: ".", source) : strdup(source ?: type);
	if (!mount->destination || !mount->type || !mount->source)
		return error_set(error, -ENOMEM, "out of memory");
	return type_check(type, error);
}

static int mount_add(struct oci_config *config, const struct wording *wording, struct error *error)
{
	struct oci_mount *mounts =
		reallocarray(config->mounts, config->mount_count + 1, sizeof(*mounts));

	if (!mounts)
		return error_set(error, -ENOMEM, "out of memory");
	config->mounts = mounts;

	struct oci_mount *mount = memset(&mounts[config->mount_count++], 0, sizeof(*mount));

	return mount_describe(mount, config->bundle, wording, error)
		       ?: options_apply(mount, &wording->options, &config->warnings, error);
}

int oci_config_add_mount(struct oci_config *config, const char *destination, const char *type,
			 const char *source, const char *options, struct error *error)
{
	struct wording wording = { .destination = destination, .type = type, .source = source };
	int status = strv_add_split(&wording.options, options ?: "", ',');

	if (status == 0)
		status = mount_add(config, &wording, error);
	strv_fini(&wording.options);
	return status;
}

static void id_mapping_read(const struct oci_config *config, struct oci_mount *mount,
			    const struct json *node)
{
	oci_id_map_read(&mount->uid_map, json_get(node, "uidMappings"));
	oci_id_map_read(&mount->gid_map, json_get(node, "gidMappings"));
	if (!mount->uid_map.count != !mount->gid_map.count)
		json_fail(node, "uidMappings and gidMappings must be given together");
	if (mount->uid_map.count && mount->id_mapping == OCI_ID_MAPPING_NONE)
		mount->id_mapping = OCI_ID_MAPPING_TOP;
	if (mount->id_mapping == OCI_ID_MAPPING_NONE)
		return;
	if (!(mount->flags & MS_BIND))
		json_fail(node, "only a bind mount can have idmap, uidMappings or gidMappings");
	if (!mount->uid_map.count && !config->namespaces[OCI_NS_USER].path &&
	    !(config->uid_map.count && config->gid_map.count))
		json_fail(node, "idmap needs uidMappings and gidMappings, here or in \"linux\"");
}

void oci_mounts_read(struct oci_config *config, const struct json *node)
{
	json_for_each(mount, node, JSON_ARRAY)
	{
		struct wording wording = {
			.destination = json_string(json_get(mount, "destination")),
			.type = json_string(json_get(mount, "type")),
			.source = json_string(json_get(mount, "source")),
		};
		struct error error;

		json_strings(json_get(mount, "options"), &wording.options);
		if (json_status(mount) == 0 && mount_add(config, &wording, &error) < 0)
			json_fail(mount, "%s", error.text);
		strv_fini(&wording.options);
		if (json_status(mount) == 0)
			id_mapping_read(config, &config->mounts[config->mount_count - 1], mount);
	}
}
