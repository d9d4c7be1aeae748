/* The `mounts` list. libmount knows the kernel's options; the spec and the engines add a few. */
#include <libmount/libmount.h>
#include <string.h>
#include <sys/mount.h>

#include "base/spelling.h"
#include "oci/config_parts.h"
#include "oci/names.h"

#define PROPAGATION_FLAGS (MS_PRIVATE | MS_SLAVE | MS_SHARED | MS_UNBINDABLE)

/* What the sentry can mount. */
static const char *const mount_types[] = {
	"bind", "tmpfs", "proc", "sysfs", "devpts", "mqueue", "cgroup", "cgroup2",
};

/* Every option here holds for all of a bind mount's tree, so "rro" is "ro", and so on. */
static const char *const recursive_options[] = {
	"rro",	     "rrw",	    "rnosuid",	    "rsuid",	      "rnodev",	      "rdev",
	"rnoexec",   "rexec",	    "rnoatime",	    "ratime",	      "rnodiratime",  "rdiratime",
	"rrelatime", "rnorelatime", "rstrictatime", "rnostrictatime", "rnosymfollow", "rsymfollow",
};

int oci_mount_option_names(struct strv *names)
{
	int status = strv_add(names, "tmpcopyup");

	for (size_t i = 0; i < ARRAY_SIZE(recursive_options) && status == 0; i++)
		status = strv_add(names, recursive_options[i]);
	for (const struct libmnt_optmap *row = mnt_get_builtin_optmap(MNT_LINUX_MAP);
	     row->name && status == 0; row++) {
		if (!(row->id & (MS_MOVE | MS_REMOUNT)))
			status = strv_add(names, row->name);
	}
	return status;
}

static const struct libmnt_optmap *kernel_option_find(const char *option)
{
	for (size_t i = 0; i < ARRAY_SIZE(recursive_options); i++) {
		if (strcmp(option, recursive_options[i]) == 0)
			option++;
	}
	for (const struct libmnt_optmap *row = mnt_get_builtin_optmap(MNT_LINUX_MAP); row->name;
	     row++) {
		if (strcmp(row->name, option) == 0)
			return row;
	}
	return NULL;
}

static int option_apply(struct oci_mount *mount, const char *option, struct error *error)
{
	const struct libmnt_optmap *row = kernel_option_find(option);

	if (strcmp(option, "idmap") == 0 || strcmp(option, "ridmap") == 0 ||
	    (row && row->id & (MS_MOVE | MS_REMOUNT)))
		return error_set(error, -EINVAL, "the option \"%s\" is not supported", option);

	if (row && row->id & PROPAGATION_FLAGS)
		mount->propagation = row->id;
	else if (row && row->mask & MNT_INVERT)
		mount->flags &= ~(unsigned long)row->id;
	else if (row)
		mount->flags |= row->id;
	else if (strcmp(option, "tmpcopyup") == 0)
		mount->copy_up = true;
	else if (*option && strcmp(option, "defaults") != 0 &&
		 mnt_optstr_append_option(&mount->data, option, NULL) < 0)
		return error_set(error, -ENOMEM, "out of memory");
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

/* Fills in a mount whose options have been applied. */
static int mount_describe(struct oci_mount *mount, const char *bundle, const char *destination,
			  const char *type, const char *source, struct error *error)
{
	if (type && strcmp(type, "bind") == 0)
		mount->flags |= MS_BIND;
	if (mount->flags & MS_BIND)
		type = "bind";
	if (!destination || !*destination)
		return error_set(error, -EINVAL, "\"destination\" is missing");
	if (!type)
		return error_set(error, -EINVAL, "\"type\" is missing");
	if (mount->flags & MS_BIND && (!source || !*source))
		return error_set(error, -EINVAL, "a bind mount needs a \"source\"");

	mount->destination = oci_path_join("/", destination);
	mount->type = strdup(type);
	mount->source = mount->flags & MS_BIND ? oci_path_join(bundle ? bundle : ".", source)
					       : strdup(source ? source : type);
	if (!mount->destination || !mount->type || !mount->source)
		return error_set(error, -ENOMEM, "out of memory");
	return type_check(type, error);
}

static int mount_add(struct oci_config *config, const char *destination, const char *type,
		     const char *source, const struct strv *options, struct error *error)
{
	struct oci_mount *mounts =
		reallocarray(config->mounts, config->mount_count + 1, sizeof(*mounts));

	if (!mounts)
		return error_set(error, -ENOMEM, "out of memory");
	config->mounts = mounts;

	struct oci_mount *mount = memset(&mounts[config->mount_count++], 0, sizeof(*mount));

	for (size_t i = 0; i < options->count; i++) {
		int status = option_apply(mount, options->items[i], error);

		if (status < 0)
			return status;
	}
	return mount_describe(mount, config->bundle, destination, type, source, error);
}

int oci_config_add_mount(struct oci_config *config, const char *destination, const char *type,
			 const char *source, const char *options, struct error *error)
{
	struct strv list = { 0 };
	int status = strv_add_split(&list, options ? options : "", ',');

	if (status == 0)
		status = mount_add(config, destination, type, source, &list, error);
	strv_fini(&list);
	return status;
}

void oci_mounts_read(struct oci_config *config, const struct json *node)
{
	json_for_each(mount, node, JSON_ARRAY)
	{
		const char *destination = json_string(json_get(mount, "destination"));
		const char *type = json_string(json_get(mount, "type"));
		const char *source = json_string(json_get(mount, "source"));
		struct strv options = { 0 };
		struct error error;

		if (json_first(json_get(mount, "uidMappings"), JSON_ARRAY) ||
		    json_first(json_get(mount, "gidMappings"), JSON_ARRAY))
			json_fail(mount,
				  "uidMappings and gidMappings are not supported on a mount");
		json_strings(json_get(mount, "options"), &options);
		if (json_status(mount) == 0 &&
		    mount_add(config, destination, type, source, &options, &error) < 0)
			json_fail(mount, "%s", error.text);
		strv_fini(&options);
	}
}
