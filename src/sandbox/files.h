/* File calls in a running container, through a servant (protocol/servant.h). The rules of sandbox.h
 * hold, but one thread at a time may use a `struct sandbox_files`. */
#pragma once

#include "protocol/servant.h"
#include "sandbox/sandbox.h"

/* All zeroes is closed. */
struct sandbox_files {
	struct sandbox_run run;
	int channel;
	bool is_open;
};

/* `request` is as for sandbox_exec(), but its command and its streams do not count. */
int sandbox_files_open(struct sandbox_files *files, const struct sandbox_host *host,
		       const struct exec_request *request, struct error *error);
void sandbox_files_close(struct sandbox_files *files);

/* A number, or bytes for the call to read, or room for it to write. */
struct file_argument {
	uint64_t number;
	const void *input;
	void *output;
	size_t size; /* at most SERVANT_BUFFER_SIZE, for all inputs together */
	bool is_counted; /* the call's result says how much output there is */
};

/* Returns what the call does, which is not to be trusted but stays within a counted output; or
 * -ENOTCONN if the servant has gone or does not answer. */
long sandbox_files_call(struct sandbox_files *files, int number,
			const struct file_argument args[static SERVANT_ARGS]);
