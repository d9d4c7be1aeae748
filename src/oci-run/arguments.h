/* The command line of oci-run, which `picket mcp` shares. */
#pragma once

#include "policy/settings.h"

struct arguments {
	struct settings settings;
	char *bundle, *rootfs, *image, *snapshot, *resumed;
	struct strv mounts, environment;
	char *workdir, *user, *entrypoint;
	char *name, *changes, *state_root, *data_root;
	bool detach, here, files_only, fork, no_inherit, version;
	char **command; /* borrowed; ends with NULL, and may be empty */
};

/* What --help says before the options, and after them. */
struct arguments_help {
	const char *usage, *examples;
};

/* Fills zeroed arguments. Returns 1, 0 after printing help or the version, or a negative errno. */
int arguments_parse(struct arguments *arguments, const struct arguments_help *help, int argc,
		    char **argv, struct error *error);

void arguments_fini(struct arguments *arguments);
