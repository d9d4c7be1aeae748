/* File calls in a running container, through a servant (protocol/servant.h). The rules of sandbox.h
 * hold, but one thread at a time may use a `struct sandbox_files`. */
#pragma once

#include "protocol/servant.h"
#include "sandbox/sandbox.h"

#include <sys/syscall.h>

/* All zeroes is closed. */
struct sandbox_files {
	int connection; /* to the warden, which kills the servant when it closes */
	int channel; /* polls readable when an answer has come, or the servant has gone */
	bool is_open, is_busy;
	int64_t deadline; /* the caller may set one, after which no call begins: -ETIMEDOUT */
};

/* Of `request`, the id, the process, `call` and `read_only` count. The process is whole, as from
 * the container's state, and its command is not run. In a paused container, calls wait. */
int sandbox_files_open(struct sandbox_files *files, const struct sandbox_host *host,
		       const struct exec_request *request, struct error *error);
void sandbox_files_close(struct sandbox_files *files);

static inline void sandbox_files_close_auto(struct sandbox_files *files)
{
	sandbox_files_close(files);
}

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

/* The two halves of that, for a call that may wait: poll `channel` between them. Both take the same
 * arguments. */
int sandbox_files_begin(struct sandbox_files *files, int number,
			const struct file_argument args[static SERVANT_ARGS]);
long sandbox_files_finish(struct sandbox_files *files,
			  const struct file_argument args[static SERVANT_ARGS]);

/* FILES_CALL(files, pread64, NUMBER(fd), ROOM(bytes, size), NUMBER(offset)) */
#define FILES_CALL(files, name, ...) \
	sandbox_files_call(files, SYS_##name, (struct file_argument[SERVANT_ARGS]){ __VA_ARGS__ })
#define NUMBER(value)                       \
	{                                   \
		.number = (uint64_t)(value) \
	}
#define BYTES(bytes, count)                       \
	{                                         \
		.input = (bytes), .size = (count) \
	}
#define TEXT(text) BYTES(text, strlen(text) + 1)
#define RECORD(pointer)                                         \
	{                                                       \
		.output = (pointer), .size = sizeof(*(pointer)) \
	}
#define ROOM(bytes, count) { .output = (bytes), .size = (count), .is_counted = true }, NUMBER(count)
