/* Runs a short-lived helper, such as a hook, and turns its failure into one line. Each function
 * returns 0 if the helper exits with 0. Otherwise `error` has its status and its output. */
#pragma once

#include "base/subprocess.h"

struct helper {
	const char *input; /* its standard input, or NULL */
	int64_t timeout; /* seconds; 0 for none */
	/* For helper_run(). It execs, or returns an exit status, or fails with `error` set. */
	int (*enter)(const void *context, struct error *error);
	const void *context;
};

/* Runs the program of `command`, whose descriptors are not used. */
int helper_run_program(const struct helper *helper, const struct subprocess_command *command,
		       struct error *error);

/* Runs `enter` in a fork. Only a short-lived program with one thread may call it. */
int helper_run(const struct helper *helper, struct error *error);

/* Has `start` make the process, from its three standard descriptors and the helper's context. The
 * process must lead a process group. */
typedef int helper_starter(const struct helper *helper, const int *stdio, struct subprocess *child,
			   struct error *error);
int helper_run_with(const struct helper *helper, helper_starter *start, struct error *error);
