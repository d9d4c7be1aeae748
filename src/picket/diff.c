#include <stdio.h>

#include "base/auto.h"
#include "base/visible.h"
#include "picket/verb.h"
#include "protocol/changes.h"

static const struct verb_syntax syntax = {
	.usage = "diff ID",
	.about = "Lists what a container has added (A), changed (C) and deleted (D) in its\n"
		 "overlays: its root, and each --mount HOST:GUEST:overlay.\n"
		 "\n"
		 "  oci-run --name job --detach --mount .:/work:overlay\n"
		 "  picket exec job make -C /work\n"
		 "  picket diff job",
	.min_operands = 1,
	.max_operands = 1,
};

static int change_print(void *is_incomplete, const struct change *change,
			UNUSED struct change_data *data, struct error *error)
{
	static const char letters[] = {
		[CHANGE_ADDED] = 'A', [CHANGE_MODIFIED] = 'C', [CHANGE_DELETED] = 'D'
	};
	AUTO(buffer_fini) struct buffer path = { 0 };

	visible_add_text(&path, change->path);
	if (change->kind == CHANGE_OMITTED) {
		buffer_add_text(&path, ": ");
		visible_add_text(&path, change->target);
	}
	if (path.failed)
		return -ENOMEM;
	if (change->kind == CHANGE_OMITTED) {
		*(bool *)is_incomplete = true;
		fprintf(stderr, "picket: /%s\n", path.data);
		return 0;
	}
	if (printf("%c /%s\n", letters[change->kind], path.data) < 0)
		return error_errno(error, "standard output");
	return 0;
}

int verb_diff(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse(&syntax, NULL, argc, argv, error);
	bool is_incomplete = false;

	if (first <= 0)
		return first;

	int result = sandbox_changes(&globals->host, &(struct changes_request){ .id = argv[first] },
				     change_print, &is_incomplete, error);
	return result ?: is_incomplete ? error_set(error, -EIO, "the list is not complete") : 0;
}
