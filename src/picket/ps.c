#include <stdio.h>

#include "base/auto.h"
#include "base/json_writer.h"
#include "base/visible.h"
#include "picket/verb.h"
#include "protocol/spec.h"

static const struct option_spec options[] = {
	{ "format", 'f', &option_choice, 0, "table|json", "a table, or a list of pids" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "ps [OPTIONS] ID",
	.about = "Lists the processes of a container, with the pids that they have inside it.\n"
		 "JSON has their pids on the host; the first is the one that `picket state` shows.",
	.options = options,
	.min_operands = 1,
	.max_operands =
		OPERANDS_ANY, /* runc passes the rest to ps(1); the columns here are fixed */
};

static int table_print(const struct sandbox_host *host, const char *id, struct error *error)
{
	AUTO(free) struct process_entry *processes = NULL;
	size_t count = 0;
	int status = sandbox_processes(host, id, &processes, &count, error);

	if (status < 0)
		return status;
	printf("%-8s %7s %7s %s\n", "UID", "PID", "PPID", "CMD");
	for (size_t i = 0; i < count; i++) {
		AUTO(buffer_fini) struct buffer command = { 0 };

		visible_add_text(&command, processes[i].command);
		printf("%-8u %7d %7d %s\n", processes[i].uid, processes[i].pid, processes[i].parent,
		       command.data ?: "");
	}
	return 0;
}

static int pids_print(const struct sandbox_host *host, const char *id, struct error *error)
{
	AUTO(free) pid_t *pids = NULL;
	struct json_writer writer;
	size_t count = 0;
	int status = sandbox_host_pids(host, id, &pids, &count, error);

	if (status < 0)
		return status;
	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; i < count; i++)
		json_put_signed(&writer, NULL, pids[i]);
	json_end_array(&writer);
	return verb_print(json_writer_finish(&writer), error);
}

int verb_ps(struct globals *globals, int argc, char **argv, struct error *error)
{
	enum output_format format = FORMAT_TABLE;
	int first = verb_parse_for(globals, &syntax, &format, argc, argv, error);

	if (first <= 0)
		return first;
	return (format == FORMAT_JSON ? pids_print : table_print)(&globals->host, argv[first],
								  error);
}
