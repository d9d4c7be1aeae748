#include <stdio.h>

#include "base/auto.h"
#include "base/visible.h"
#include "picket/verb.h"
#include "protocol/changes.h"

static const struct verb_syntax syntax = {
	.usage = "diff ID",
	.about = "Lists what a container has added (A), changed (C) and deleted (D) in its memory\n"
		 "overlays: its root, and each --mount HOST:GUEST:overlay.\n"
		 "\n"
		 "  oci-run --name job --detach --mount .:/work:overlay\n"
		 "  picket exec job make -C /work\n"
		 "  picket diff job",
	.min_operands = 1,
	.max_operands = 1,
};

static int change_print(UNUSED void *context, const struct change *change, struct error *error)
{
	static const char letters[] = { [CHANGE_ADDED] = 'A',
					[CHANGE_MODIFIED] = 'C',
					[CHANGE_DELETED] = 'D',
					[CHANGE_OMITTED] = 'C' };
	AUTO(buffer_fini) struct buffer path = { 0 };

	visible_add_text(&path, change->path);
	if (path.failed)
		return -ENOMEM;
	if (printf("%c /%s\n", letters[change->kind], path.data) < 0)
		return error_errno(error, "standard output");
	return 0;
}

int verb_diff(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse(&syntax, NULL, argc, argv, error);

	return first <= 0 ? first
			  : sandbox_changes(&globals->host, argv[first], change_print, NULL, error);
}
