/* The verbs of picket-audit. argv[0] is the verb. Each returns an exit status, or a negative errno
 * with `error` set. */
#pragma once

#include "base/error.h"
#include "base/option.h"

int audit_verb_keygen(int argc, char **argv, struct error *error);
int audit_verb_verify(int argc, char **argv, struct error *error);
int audit_verb_show(int argc, char **argv, struct error *error);
int audit_verb_report(int argc, char **argv, struct error *error);

/* The log's writer. Its arguments are those that audit_writer_start() gives. */
_Noreturn void audit_serve(int argc, char **argv);

/* A verb that takes options and then one file. */
struct audit_usage {
	const char *operand; /* its name in the help */
	const char *about;
	const struct option_spec *options;
	const char *examples;
};

/* Fills `target` and sets *operand, which is left NULL if the help was asked for and printed. */
int audit_usage_parse(const struct audit_usage *usage, void *target, int argc, char **argv,
		      const char **operand, struct error *error);
