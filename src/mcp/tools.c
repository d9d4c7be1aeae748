#include "mcp/tools.h"

#include "base/io.h"

#define COUNT_MAX INT32_MAX
#define SECONDS_MAX 86400

#define PATH_PARAMETER                                                                        \
	{                                                                                     \
		"path", PARAMETER_NAME, true,                                                 \
			"A path in the sandbox. A relative one starts at the working folder." \
	}

static const struct tool tools[] = {
	{ "run", tool_run,
	  "Runs a shell command in the sandbox, and returns its output and exit status. Each "
	  "command gets a new shell in the working folder, with no input. Files last from one call "
	  "to the next, and so do processes left in the background with &. Of long output, the "
	  "start and the end are returned. The result lists whatever the sandbox's policy refused.",
	  .parameters = {
		  { "command", PARAMETER_NAME, true, "For bash -c, or for sh -c if there is no bash." },
		  { "timeout", PARAMETER_SECONDS, false, "Seconds after which it is killed, with all that it started. The default is 120." },
	  } },
	{ "read_file", tool_read_file,
	  "Returns a text file of the sandbox, up to 64 KiB at a time.",
	  .parameters = {
		  PATH_PARAMETER,
		  { "offset", PARAMETER_COUNT, false, "The first line to return, counting from 1." },
		  { "limit", PARAMETER_COUNT, false, "The most lines to return." },
	  },
	  .only_reads = true },
	{ "write_file", tool_write_file,
	  "Creates or overwrites a file in the sandbox, and makes its missing folders.",
	  .parameters = {
		  PATH_PARAMETER,
		  { "content", PARAMETER_TEXT, true, "The file's whole text, up to 4 MiB." },
	  } },
	{ "edit_file", tool_edit_file,
	  "Replaces an exact piece of text in a file of the sandbox. It changes nothing unless "
	  "the piece occurs just once, or replace_all is set.",
	  .parameters = {
		  PATH_PARAMETER,
		  { "old_string", PARAMETER_TEXT, true, "The text to find, white space included." },
		  { "new_string", PARAMETER_TEXT, true, "The text to put in its place." },
		  { "replace_all", PARAMETER_FLAG, false, "Replace every occurrence." },
	  } },
	{ "list_files", tool_list_files,
	  "Lists one folder of the sandbox by name. A folder's name ends in /, a file is followed "
	  "by its size, and a link by its target. To search a tree, run find or grep.",
	  .parameters = {
		  { "path", PARAMETER_NAME, false, "The folder. The default is the working folder." },
	  },
	  .only_reads = true },
	{ "diff", tool_diff,
	  "Lists the files that have been added (A), changed (C) and deleted (D) since the sandbox "
	  "began, and then shows the changes as a patch.",
	  .parameters = {
		  { "path", PARAMETER_NAME, false, "Only what is at or below this path." },
		  { "names_only", PARAMETER_FLAG, false, "Leave the patch out." },
	  },
	  .only_reads = true },
	{ "snapshot", tool_snapshot,
	  "Saves the sandbox's files and running processes, so that rollback can return to them. "
	  "Up to 16 snapshots are kept.",
	  .parameters = {
		  { "name", PARAMETER_NAME, false, "Letters, digits, - and _. It replaces a snapshot of the same name. By default a name is made up." },
	  },
	  .runs_alone = true },
	{ "rollback", tool_rollback,
	  "Returns the sandbox's files and processes to a snapshot, and discards all that has been "
	  "done since. It cannot undo what was sent over the network, or written to a folder that "
	  "is shared with the host.",
	  .parameters = {
		  { "name", PARAMETER_NAME, false, "The snapshot. The default is the latest." },
	  },
	  .runs_alone = true },
};

const struct tool *tool_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
		if (strcmp(tools[i].name, name) == 0)
			return &tools[i];
	return NULL;
}

static void describe_parameter(struct json_writer *writer, const struct tool_parameter *parameter)
{
	static const char *const types[] = {
		[PARAMETER_NAME] = "string",   [PARAMETER_TEXT] = "string",
		[PARAMETER_COUNT] = "integer", [PARAMETER_SECONDS] = "number",
		[PARAMETER_FLAG] = "boolean",
	};

	json_begin_object(writer, parameter->name);
	json_put_string(writer, "type", types[parameter->type]);
	json_put_string(writer, "description", parameter->description);
	if (parameter->type == PARAMETER_COUNT)
		json_put_unsigned(writer, "minimum", 1);
	if (parameter->type == PARAMETER_SECONDS)
		json_put_unsigned(writer, "maximum", SECONDS_MAX);
	json_end_object(writer);
}

static void describe_tool(struct json_writer *writer, const struct tool *tool)
{
	json_begin_object(writer, NULL);
	json_put_string(writer, "name", tool->name);
	json_put_string(writer, "description", tool->description);

	json_begin_object(writer, "inputSchema");
	json_put_string(writer, "type", "object");
	json_begin_object(writer, "properties");
	for (const struct tool_parameter *each = tool->parameters; each->name; each++)
		describe_parameter(writer, each);
	json_end_object(writer);
	json_begin_array(writer, "required");
	for (const struct tool_parameter *each = tool->parameters; each->name; each++)
		json_put_string(writer, NULL, each->is_required ? each->name : NULL);
	json_end_array(writer);
	json_put_boolean(writer, "additionalProperties", false);
	json_end_object(writer);

	json_begin_object(writer, "annotations");
	json_put_boolean(writer, "readOnlyHint", tool->only_reads);
	json_put_boolean(writer, "openWorldHint", tool->run == tool_run);
	json_end_object(writer);
	json_end_object(writer);
}

void tools_describe(struct json_writer *writer, const char *key)
{
	json_begin_array(writer, key);
	for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
		describe_tool(writer, &tools[i]);
	json_end_array(writer);
}

static void check_value(const struct json *value, enum parameter_type type)
{
	double seconds = value->type == JSON_NUMBER ? strtod(value->text, NULL) : 0;

	switch (type) {
	case PARAMETER_NAME:
		if (!*(json_string(value) ?: ""))
			json_fail(value, "is empty");
		break;
	case PARAMETER_TEXT:
		if (value->type != JSON_STRING)
			json_fail(value, "expected a string");
		break;
	case PARAMETER_COUNT:
		json_signed(value, 1, COUNT_MAX);
		break;
	case PARAMETER_SECONDS:
		if (seconds <= 0 || seconds > SECONDS_MAX)
			json_fail(value, "expected a number of seconds, above 0 and up to %d",
				  SECONDS_MAX);
		break;
	case PARAMETER_FLAG:
		json_boolean(value);
		break;
	}
	if (value->length > TOOL_CONTENT_MAX)
		json_fail(value, "is longer than %zu MiB", TOOL_CONTENT_MAX / MIB);
}

static void refuse_unknown(const struct tool *tool, const struct json *value)
{
	AUTO(buffer_fini) struct buffer known = { 0 };

	for (const struct tool_parameter *each = tool->parameters; each->name; each++)
		buffer_printf(&known, "%s%s", known.size ? ", " : "", each->name);
	json_fail(value, "there is no such argument; %s takes %s", tool->name, known.data ?: "");
}

void tool_check(const struct tool *tool, const struct json *params)
{
	const struct json *arguments =
		(tool->parameters->is_required ? json_require : json_get)(params, "arguments");

	json_for_each(value, arguments, JSON_OBJECT)
	{
		const struct tool_parameter *parameter = tool->parameters;

		while (parameter->name && strcmp(parameter->name, value->key) != 0)
			parameter++;
		if (parameter->name)
			check_value(value, parameter->type);
		else
			refuse_unknown(tool, value);
	}
	for (const struct tool_parameter *each = tool->parameters; each->name; each++)
		if (each->is_required)
			json_require(arguments, each->name);
}

bool tool_is_cancelled(const struct tool_use *use)
{
	return io_await_input(use->cancellation, 0) == 0;
}
