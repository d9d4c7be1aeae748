#include <errno.h>

#include "picket/repeated.h"
#include "picket/reviewer.h"

struct apply {
	struct apply_request request;
	char *from;
};

static const struct option_spec options[] = {
	{ "dry-run", 0, &option_flag, offsetof(struct apply, request.dry_run), NULL,
	  "only list the changes and the conflicts" },
	{ "force", 0, &option_flag, offsetof(struct apply, request.force), NULL,
	  "override conflicts, and write git's hooks and configuration too" },
	{ "from", 0, &option_string, offsetof(struct apply, from), "SNAPSHOT",
	  "read this snapshot, in place of a container" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "apply [OPTIONS] ID|--from SNAPSHOT GUEST_DIR HOST_DIR",
	.about = "Makes in HOST_DIR the changes that a container has made below GUEST_DIR.\n"
		 "If the host has changed any of the same files, it lists those and stops.\n"
		 "\n"
		 "  oci-run --name draft --detach --mount .:/work:overlay\n"
		 "  picket exec draft touch /work/notes\n"
		 "  picket apply draft /work .",
	.options = options,
	.min_operands = 2,
	.max_operands = 3,
};

static int apply_run(const struct globals *globals, struct apply *apply, int count, char **operands,
		     struct error *error)
{
	if ((count == syntax.max_operands) == (apply->from != NULL))
		return error_set(error, -EINVAL, "give an ID or --from; usage: picket %s",
				 syntax.usage);

	int result = apply->from ? repeated_refuse(globals, "apply", NULL, error)
				 : repeated_check(globals, operands[0], error);
	if (result < 0)
		return result;

	struct review review = reviewer_start(globals, apply->from ? NULL : operands[0],
					      apply->from, operands[count - 2]);
	apply->request.folder = operands[count - 1];
	return review_apply(&review, &apply->request, stdout, error)
		       ?: reviewer_finish(&review, error);
}

int verb_apply(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct apply apply = { 0 };
	int status = verb_parse(&syntax, &apply, argc, argv, error);

	if (status > 0)
		status = apply_run(globals, &apply, argc - status, argv + status, error);
	options_release(options, &apply);
	return status;
}
