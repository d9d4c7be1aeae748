#include "base/hostfile.h"
#include "picket/criu.h"
#include "picket/verb.h"

#include <limits.h>
#include <sys/stat.h>

struct checkpoint {
	char *image_path;
	char *work_path; /* only an engine that expects CRIU gives one */
	bool leave_running;
};

static const struct option_spec options[] = {
	{ "image-path", 0, &option_string, offsetof(struct checkpoint, image_path), "DIR",
	  "write the snapshot here (./" DEFAULT_IMAGE_PATH ")" },
	{ "leave-running", 0, &option_flag, offsetof(struct checkpoint, leave_running), NULL,
	  "let the container go on" },
	{ "work-path", 0, &option_string, offsetof(struct checkpoint, work_path), "DIR", NULL },
	{ "tcp-skip-in-flight", 0, &option_ignored, 0, NULL, NULL },
	{ "link-remap", 0, &option_ignored, 0, NULL, NULL },
	{ "pre-dump", 0, &option_unsupported, 0, NULL, NULL },
	{ "parent-path", 0, &option_unsupported, 0, "DIR", NULL },
	{ "page-server", 0, &option_unsupported, 0, "ADDRESS", NULL },
	{ "status-fd", 0, &option_unsupported, 0, "FD", NULL },
	CRIU_OPTIONS,
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "checkpoint [OPTIONS] ID",
	.about = "Saves a container with its running processes, and then deletes it.\n\n"
		 "  picket checkpoint --image-path warm --leave-running agent\n"
		 "  oci-run --from warm --name fork --detach",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

/* podman restores only a folder that has this file of CRIU's. It does not read it. */
static int mark_for_engine(const char *folder, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/inventory.img", folder);

	int status = hostfile_replace(path, "", S_IRUSR | S_IWUSR);
	return status < 0 ? error_wrap(error, status, "%s", path) : 0;
}

static int checkpoint_run(const struct checkpoint *checkpoint, const struct sandbox_host *host,
			  const char *id, struct error *error)
{
	struct checkpoint_request request = { id, checkpoint->image_path ?: DEFAULT_IMAGE_PATH,
					      checkpoint->leave_running };
	int status = sandbox_checkpoint(host, &request, error);

	return status < 0 || !checkpoint->work_path ? status
						    : mark_for_engine(request.folder, error);
}

int verb_checkpoint(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct checkpoint checkpoint = { 0 };
	int status = verb_parse_for(globals, &syntax, &checkpoint, argc, argv, error);

	if (status > 0)
		status = checkpoint_run(&checkpoint, &globals->host, argv[status], error);
	options_release(options, &checkpoint);
	return status;
}
