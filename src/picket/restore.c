#include "base/auto.h"
#include "picket/criu.h"
#include "picket/foreground.h"
#include "picket/launch.h"

#include <string.h>

struct restore {
	struct launch launch;
	char *image_path;
	char *lsm_profile;
};

static const struct option_spec options[] = {
	LAUNCH_OPTIONS,
	{ "image-path", 0, &option_string, offsetof(struct restore, image_path), "DIR",
	  "the snapshot (./" DEFAULT_IMAGE_PATH ")" },
	{ "detach", 'd', &option_flag, offsetof(struct launch, detach), NULL,
	  "return once it is running" },
	{ "lsm-profile", 0, &option_string, offsetof(struct restore, lsm_profile), "TYPE:LABEL",
	  "an apparmor: or selinux: label in place of the bundle's" },
	{ "lsm-mount-context", 0, &option_unsupported, 0, "LABEL", NULL },
	{ "work-path", 0, &option_ignored, 0, "DIR", NULL },
	CRIU_OPTIONS,
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "restore [OPTIONS] ID",
	.about =
		"Resumes a snapshot as a new container. The root, the mounts and the limits are the\n"
		"bundle's, and the settings are those given now.\n\n"
		"  picket restore --image-path warm --bundle ./job --detach job2",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

static int label_replace(char **label, const char *with)
{
	free(*label);
	*label = strdup(with);
	return *label ? 0 : -ENOMEM;
}

static int labels_apply(struct restore *restore, struct error *error)
{
	struct oci_config *config = &restore->launch.config;
	char *label = restore->lsm_profile;
	const char *type = strsep(&label, ":");

	if (!type || !*type)
		return 0;
	if (label && strcmp(type, "apparmor") == 0)
		return label_replace(&config->process.apparmor_profile, label);
	if (label && strcmp(type, "selinux") == 0)
		return label_replace(&config->process.selinux_label, label);
	return error_set(error, -EINVAL, "--lsm-profile: expected apparmor:NAME or selinux:LABEL");
}

static int restore_run(struct restore *restore, struct globals *globals, const char *id,
		       struct error *error)
{
	struct create_request *request = &restore->launch.request;
	int status = launch_prepare(&restore->launch, globals, id, error)
			     ?: labels_apply(restore, error);

	request->snapshot_folder = restore->image_path ?: DEFAULT_IMAGE_PATH;
	return status ?: foreground_run(&globals->host, request, false, error);
}

int verb_restore(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct restore restore = { 0 };
	int status = verb_parse(&syntax, &restore, argc, argv, error);

	if (status > 0)
		status = restore_run(&restore, globals, argv[status], error);
	launch_fini(&restore.launch);
	free(restore.image_path);
	free(restore.lsm_profile);
	return status;
}
