/* picket: runc's command line, and a few verbs of its own. Each verb has a file beside this one. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "base/io.h"
#include "base/spelling.h"
#include "host/home.h"
#include "picket/repeated.h"
#include "picket/report.h"
#include "picket/verb.h"

/* What a verb does about the settings before it. Only the first kind reads the policy file here,
 * so the others work even while that is broken. */
enum settings_use {
	APPLIES,
	CHECKS, /* by itself: see repeated.h */
	/* The same, but it only warns: an engine must be able to end a container with any flags. */
	WARNS,
	REFUSES,
	WARNS_OF_ALL,
	IGNORES, /* Docker asks for the features with each runtime's flags */
};

struct verb {
	const char *name;
	verb_function *run;
	enum settings_use settings;
	const char *summary;
};

static const struct verb verbs[] = {
	{ "create", verb_create, APPLIES, "create a container from a bundle" },
	{ "start", verb_start, CHECKS, "run the process of a created container" },
	{ "run", verb_run, APPLIES, "create a container, start it and wait for it" },
	{ "exec", verb_exec, CHECKS, "run one more process in a container" },
	{ "wait", verb_wait, CHECKS, "wait for a call, and exit with its status" },
	{ "logs", verb_logs, CHECKS, "print the output of a detached call" },
	{ "attach", verb_attach, CHECKS, "feed a detached call, and show what it answers" },
	{ "kill", verb_kill, WARNS, "send a signal to a container, or to a call" },
	{ "delete", verb_delete, WARNS, "remove a container and all that it holds" },
	{ "state", verb_state, WARNS, "print the state of a container" },
	{ "list", verb_list, WARNS_OF_ALL, "list the containers" },
	{ "ps", verb_ps, CHECKS, "list the processes of a container" },
	{ "cp", verb_cp, CHECKS, "copy files into or out of a container" },
	{ "diff", verb_diff, CHECKS, "list what a container has changed in its overlays" },
	{ "apply", verb_apply, CHECKS, "make those changes in a folder of the host" },
	{ "pause", verb_pause, CHECKS, "stop every process of a container" },
	{ "resume", verb_resume, CHECKS, "let a paused container go on" },
	{ "update", verb_update, CHECKS,
	  "change the rules, secrets, deadline or limits of a container" },
	{ "port", verb_port, CHECKS, "publish a port of a container on the host" },
	{ "events", verb_events, CHECKS, "print statistics and OOM events" },
	{ "checkpoint", verb_checkpoint, CHECKS, "save a container with its running processes" },
	{ "restore", verb_restore, APPLIES, "resume a snapshot as a new container" },
	{ "rollback", verb_rollback, CHECKS, "return a detached sandbox to a snapshot" },
	{ "image", verb_image, CHECKS, "pull, list or remove stored images" },
	{ "serve", verb_serve, CHECKS, "serve sandboxes to the SDKs of E2B" },
	{ "mcp", verb_mcp, CHECKS, "serve one sandbox to a model, as the tools of an MCP server" },
	{ "spec", verb_spec, WARNS_OF_ALL, "write a config.json to start from" },
	{ "features", verb_features, IGNORES, "print what this runtime supports" },
	{ "doctor", verb_doctor, CHECKS, "check this host, and say how to fix it" },
	{ "policy", verb_policy, CHECKS, "check a destination, or learn rules from a log" },
	{ "audit", verb_audit, REFUSES, "show, report on or verify an audit log, or make a key" },
	{ "syscalls", verb_syscalls, REFUSES,
	  "list the system calls, and how far each is supported" },
};

struct arguments {
	struct globals globals;
	char *log;
	enum report_format log_format;
	bool debug;
	bool version;
	unsigned rootless;
};

#define FIELD(name) offsetof(struct arguments, name)

static const struct option_spec global_options[] = {
	{ "root", 0, &option_string, FIELD(globals.root), "DIR",
	  "where state is kept (/run/picket)" },
	{ "data-root", 0, &option_string, FIELD(globals.data_root), "DIR",
	  "where disk overlays are kept (/var/lib/picket)" },
	{ "log", 0, &option_string, FIELD(log), "FILE", "append messages to FILE" },
	{ "log-format", 0, &option_choice, FIELD(log_format), "text|json", "their format" },
	{ "debug", 0, &option_flag, FIELD(debug), NULL, "say more" },
	{ "systemd-cgroup", 0, &option_flag, FIELD(globals.systemd_cgroup), NULL,
	  "read cgroupsPath as SLICE:PREFIX:NAME" },
	{ "version", 'v', &option_flag, FIELD(version), NULL, "print the version" },
	/* Picket finds out for itself what it may do, and needs no CRIU. */
	{ "rootless", 0, &option_choice, FIELD(rootless), "auto|true|false", NULL },
	{ "criu", 0, &option_ignored, 0, "PATH", NULL },
	{ 0 },
};

static int help_print(void)
{
	printf("Usage: picket [GLOBAL OPTIONS] [SETTINGS] VERB [ARGUMENTS]\n\n"
	       "An OCI runtime that runs each container on a kernel of its own, in user space.\n\n"
	       "Verbs (each takes --help):\n");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		printf("  %-12s%s\n", verbs[i].name, verbs[i].summary);
	printf("\nGlobal options:\n");
	options_print(global_options, stdout);
	printf("\nSettings, given when a container is created:\n");
	options_print(settings_options, stdout);
	printf("\nExamples:\n"
	       "  picket spec && picket --allow api.example.org --audit job.jsonl run job\n"
	       "  podman --runtime \"$(command -v picket)\" run --rm debian id\n");
	return 0;
}

static const struct verb *verb_find(const char *name, struct error *error)
{
	struct spelling guess = { .typed = name };

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
		if (strcmp(verbs[i].name, name) == 0)
			return &verbs[i];
		spelling_consider(&guess, verbs[i].name);
	}
	error_set(error, -EINVAL, "unknown verb \"%s\"%s", name,
		  *spelling_hint(&guess) ? guess.hint : "; see picket --help");
	return NULL;
}

static int settings_prepare(struct globals *globals, const struct verb *verb, struct error *error)
{
	globals->is_lenient = verb->settings == WARNS || verb->settings == WARNS_OF_ALL;
	if (verb->settings == REFUSES || verb->settings == WARNS_OF_ALL)
		return repeated_refuse(globals, verb->name, NULL, error);
	return verb->settings == APPLIES ? settings_resolve(&globals->settings, OVERLAY_NONE, error)
					 : 0;
}

static int verb_dispatch(struct globals *globals, int argc, char **argv, struct error *error)
{
	static char help_flag[] = "--help";
	char *asking[] = { argv[1], help_flag, NULL };

	if (strcmp(argv[0], "help") == 0) {
		if (argc == 1)
			return help_print();
		argv = globals->command_line = asking;
		argc = ARRAY_SIZE(asking) - 1;
	}

	const struct verb *verb = verb_find(argv[0], error);

	if (!verb)
		return -EINVAL;
	if (!globals->data_root)
		globals->data_root = home_default_root(globals->root);
	if (!globals->data_root || (!globals->root && !(globals->root = oci_state_default_root())))
		return error_set(error, -ENOMEM, "out of memory");
	globals->host = (struct sandbox_host){ .root = globals->root,
					       .data_root = globals->data_root,
					       .warn = report_warning };
	if (settings_prepare(globals, verb, error) < 0)
		return -EINVAL;
	report(REPORT_DEBUG, "%s, with state in %s", verb->name, globals->root);
	return verb->run(globals, argc, argv, error);
}

static int picket_main(struct arguments *arguments, int argc, char **argv, struct error *error)
{
	const struct option_group groups[] = {
		{ global_options, arguments },
		{ settings_options, &arguments->globals.settings },
		{ 0 },
	};
	int first = options_parse(groups, argc, argv, OPTIONS_FIRST, error);
	struct error log_error = { 0 };

	/* Even a mistaken flag goes to the log, since that is all that an engine reads. */
	if (report_open(arguments->log, arguments->log_format, arguments->debug, &log_error) < 0)
		return error_set(error, -EINVAL, "%s", log_error.text);
	if (first < 0)
		return first;
	if (arguments->version) {
		printf("picket version " PACKAGE_VERSION "\nspec: " OCI_VERSION "\n");
		return 0;
	}
	if (first == OPTIONS_HELP || first == argc)
		return help_print();
	return verb_dispatch(&arguments->globals, argc - first, argv + first, error);
}

int main(int argc, char **argv)
{
	struct arguments arguments = { .globals.command_line = argv };
	struct error error = { 0 };

	if (io_fill_standard() < 0)
		return EXIT_FAILURE;
	/* If it were ignored, no child's status could be collected. */
	signal(SIGCHLD, SIG_DFL);

	int status = picket_main(&arguments, argc, argv, &error);

	if (status >= 0 && fflush(stdout) != 0)
		status = error_errno(&error, "standard output");
	if (status < 0)
		report(REPORT_ERROR, "%s", error.text[0] ? error.text : strerror(-status));
	options_release(global_options, &arguments);
	settings_fini(&arguments.globals.settings);
	return status < 0 ? EXIT_FAILURE : status;
}
