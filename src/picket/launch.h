/* The steps shared by the verbs that make a container from a bundle: create, run and restore. */
#pragma once

#include "picket/verb.h"

struct launch {
	char *bundle;
	char *console_socket;
	char *pidfd_socket;
	char *pid_file;
	uint64_t preserve_fds;
	bool detach;
	bool keep;

	struct oci_config config;
	struct create_request request;
	int *fds; /* for its io */
};

/* Rows for a verb's options, whose target is a struct launch or begins with one. */
/* clang-format off */
#define LAUNCH_OPTIONS \
	{ "bundle", 'b', &option_string, offsetof(struct launch, bundle), "DIR", \
	  "the bundle (the working folder)" }, \
	{ "console-socket", 0, &option_string, offsetof(struct launch, console_socket), "PATH", \
	  "send the terminal's master to this socket" }, \
	{ "pidfd-socket", 0, &option_string, offsetof(struct launch, pidfd_socket), "PATH", \
	  "send a pidfd of the container to this socket" }, \
	{ "pid-file", 0, &option_string, offsetof(struct launch, pid_file), "FILE", \
	  "write the container's pid here" }, \
	{ "preserve-fds", 0, &option_count, offsetof(struct launch, preserve_fds), "N", \
	  "pass N more descriptors, from 3 on" }, \
	{ "no-pivot", 0, &option_ignored, 0, NULL, NULL }, \
	{ "no-new-keyring", 0, &option_ignored, 0, NULL, NULL }, \
	{ "no-subreaper", 0, &option_ignored, 0, NULL, NULL }
/* clang-format on */

/* Loads the bundle, and fills launch->request from the parsed options. */
int launch_prepare(struct launch *launch, struct globals *globals, const char *id,
		   struct error *error);

void launch_fini(struct launch *launch);

static inline void launch_fini_auto(struct launch *launch)
{
	launch_fini(launch);
}

/* Fills `io` from the parsed options, with this process's own descriptors. */
int launch_io(struct launch *launch, struct sandbox_io *io, struct error *error);
