/*
 * What every verb of `picket` is given, and the few steps that they share.
 *
 * A verb gets its own words, with argv[0] its name. It returns the exit status, or a
 * negative errno with `error` set; main prints that.
 */
#pragma once

#include "base/error.h"
#include "base/option.h"
#include "policy/settings.h"
#include "sandbox/sandbox.h"

/* The flags before the verb. */
struct globals {
	char *root, *data_root;
	struct sandbox_host host; /* with those roots */
	char **command_line; /* all of it, for a verb that is another program */
	bool systemd_cgroup;
	struct settings settings; /* resolved, for the verbs that use them */
	bool is_lenient; /* the verb warns of a setting that it cannot honour, and goes on */
};

typedef int verb_function(struct globals *globals, int argc, char **argv, struct error *error);

verb_function verb_create, verb_start, verb_run, verb_state, verb_kill, verb_delete, verb_exec,
	verb_wait, verb_logs, verb_attach, verb_ps, verb_list, verb_pause, verb_resume, verb_update,
	verb_port, verb_events, verb_checkpoint, verb_restore, verb_rollback, verb_spec,
	verb_features, verb_doctor, verb_audit, verb_syscalls, verb_diff, verb_apply, verb_cp,
	verb_image, verb_policy, verb_serve, verb_mcp;

#define OPERANDS_ANY (-1)

struct verb_syntax {
	const char *usage; /* "kill [OPTIONS] ID [SIGNAL]" */
	const char *about; /* a paragraph for --help, with examples */
	const struct option_spec *options; /* may be NULL */
	int min_operands, max_operands; /* with OPERANDS_ANY, the first one ends the options */
};

/*
 * Parses a verb's words into `target`. Returns the index of the first operand, a negative
 * errno, or 0 after printing --help: a verb returns anything that is not positive.
 */
int verb_parse(const struct verb_syntax *syntax, void *target, int argc, char **argv,
	       struct error *error);

/* The same for a verb whose first operand is a container that exists, and whose settings are
 * therefore fixed: see repeated.h. */
int verb_parse_for(const struct globals *globals, const struct verb_syntax *syntax, void *target,
		   int argc, char **argv, struct error *error);

/* For a verb that exits with a guest's status: prints a failure of its own, and turns that into
 * runc's status for one, so that it is not taken for the command's. */
int verb_own_failure(int status, const char *verb, struct error *error);

/* The values of --format. */
enum output_format {
	FORMAT_TABLE,
	FORMAT_JSON
};

/* Prints `text` as a line and frees it. NULL is a text that could not be built. */
int verb_print(char *text, struct error *error);

/* For an option of runc's that promises what Picket does not do. It has no field. */
extern const struct option_type option_unsupported;
