/* What `diff` and `apply` share. */
#pragma once

#include "picket/verb.h"
#include "review/review.h"

/* A review whose notes go to standard error. */
struct review reviewer_start(const struct globals *globals, const char *id, const char *snapshot,
			     const char *path);

/* Fails if it has left anything out. */
int reviewer_finish(const struct review *review, struct error *error);
