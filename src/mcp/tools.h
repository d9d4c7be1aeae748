/* The tools that a model is given. One row says what `tools/list` tells of a tool, how its
 * arguments are checked, and when it may run.
 *
 * No tool takes a setting, a path of the host or another sandbox's name, so none can widen the
 * sandbox. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/json_writer.h"

/* Of a result's text, without its notes. */
#define TOOL_TEXT_MAX (64 * KIB)
/* Of a text argument, and of a file to edit. */
#define TOOL_CONTENT_MAX (4 * MIB)

struct call_result;
struct session;

/* One use of a tool. */
struct tool_use {
	struct session *session;
	const struct json *arguments; /* checked against the tool's row; may be NULL */
	int cancellation; /* polls readable once nobody wants the result */
	/* For a tool that overlaps: lets later calls begin, and then says now and again that it is
	 * still at work. */
	void (*give_way)(struct tool_use *use);
	void (*show_progress)(struct tool_use *use, uint64_t seconds);
	struct buffer text; /* the result */
	bool has_failed;
};

/* After a failure, the model is told `error` and then whatever is in `text`. */
typedef int tool_function(struct tool_use *use, struct error *error);

tool_function tool_run, tool_read_file, tool_write_file, tool_edit_file, tool_list_files, tool_diff,
	tool_snapshot, tool_rollback;

struct tool_parameter {
	const char *name;
	enum parameter_type {
		PARAMETER_NAME, /* a string that is not empty, and has no NUL */
		PARAMETER_TEXT,
		PARAMETER_COUNT, /* from 1 */
		PARAMETER_SECONDS,
		PARAMETER_FLAG,
	} type;
	bool is_required;
	const char *description;
};

enum {
	TOOL_PARAMETERS_MAX = 4
};

struct tool {
	const char *name;
	tool_function *run;
	const char *description;
	struct tool_parameter parameters[TOOL_PARAMETERS_MAX + 1];
	bool only_reads;
	bool runs_alone; /* it waits for the commands that are still running */
};

const struct tool *tool_find(const char *name);

/* Writes the list of `tools/list`. */
void tools_describe(struct json_writer *writer, const char *key);

/* Checks the arguments among a request's `params`. A failure is left for json_status(). */
void tool_check(const struct tool *tool, const struct json *params);

static inline const char *tool_string(const struct tool_use *use, const char *name)
{
	return json_string(json_get(use->arguments, name));
}

bool tool_is_cancelled(const struct tool_use *use);

/* Appends a line in brackets, which is ours and not the guest's. */
void tool_note(struct tool_use *use, const char *format, ...) PRINTF(2, 3);

/* Appends a note for each thing that the call was refused, and each limit that it met. */
void tool_note_refusals(struct tool_use *use, const struct call_result *result);
