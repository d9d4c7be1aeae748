/* Runs a short-lived helper, such as a hook, and turns its failure into one line. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

struct helper {
	const char *input; /* its standard input */
	int64_t timeout; /* seconds; 0 for none */
	/* Runs in a child. It execs, or returns an exit status, or fails with `error` set. */
	int (*enter)(const void *context, struct error *error);
	const void *context;
};

/* Returns 0 if the helper exits with 0. Otherwise `error` has its status and its output. */
int helper_run(const struct helper *helper, struct error *error);
