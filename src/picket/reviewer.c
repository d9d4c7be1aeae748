#include "picket/reviewer.h"

#include <errno.h>

static void note(UNUSED void *context, const char *text)
{
	fprintf(stderr, "picket: %s\n", text);
}

struct review reviewer_start(const struct globals *globals, const char *id, const char *snapshot,
			     const char *path)
{
	return (struct review){ &globals->host, id, snapshot, path, .note = note };
}

int reviewer_finish(const struct review *review, struct error *error)
{
	if (review->omissions == 0)
		return 0;
	return error_set(error, -EIO, "the result is not complete: %zu %s left out",
			 review->omissions, review->omissions == 1 ? "change is" : "changes are");
}
