/* How a caller works on a sandbox's files, with no tool in its image.
 *
 * It execs a *servant*: a process that runs no program, and for which the sentry makes the file
 * calls that arrive on its standard input. They are real calls of a real process, so its user, the
 * deny rules, the limits and the audit log apply as to any other. Each request gets one answer. */
#pragma once

#include "base/macro.h"

/* An exec's arguments are "" and this. No program has the empty name. */
#define SERVANT_NAME "picket-files"

/* Of the input, and of the output. */
#define SERVANT_BUFFER_SIZE (512 * KIB)

enum {
	SERVANT_ARGS = 6
};

/* The input follows. */
struct servant_request {
	uint32_t number;
	uint32_t input_size, output_size;
	uint8_t inputs; /* a bit for each argument that is an offset in the input */
	uint8_t outputs; /* and for the one that stands for the output */
	uint16_t is_counted; /* the result says how much of the output there is */
	uint64_t args[SERVANT_ARGS];
};

/* The output follows, after a success. */
struct servant_answer {
	int64_t result;
};

static inline size_t servant_output_size(const struct servant_request *request, int64_t result)
{
	if (result < 0)
		return 0;
	return request->is_counted ? MIN((uint64_t)result, request->output_size)
				   : request->output_size;
}
