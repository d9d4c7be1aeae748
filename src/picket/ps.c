#include <stdio.h>

#include "base/auto.h"
#include "base/json_writer.h"
#include "base/visible.h"
#include "picket/host_pids.h"
#include "picket/lifecycle.h"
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

static void table_print(const struct process_entry *processes, size_t count)
{
	printf("%-8s %7s %7s %s\n", "UID", "PID", "PPID", "CMD");
	for (size_t i = 0; i < count; i++) {
		AUTO(buffer_fini) struct buffer command = { 0 };

		visible_add_text(&command, processes[i].command);
		printf("%-8u %7d %7d %s\n", processes[i].uid, processes[i].pid, processes[i].parent,
		       command.data ?: "");
	}
}

/* Engines know the first process by its stand-in's pid. */
static char *pids_to_json(const char *root, const struct oci_state *state,
			  const struct process_entry *processes, size_t count)
{
	AUTO(oci_state_fini) struct oci_state sandbox = OCI_STATE_INIT;
	AUTO(buffer_fini) struct buffer guests = { 0 };
	struct error ignored = { 0 };
	struct json_writer writer;

	if (count > 1 && state->warden.pid)
		host_pids_gather(state->warden.pid, &guests);
	else if (count > 1 && oci_state_open(&sandbox, root, state->sandbox, false, &ignored) == 0)
		host_pids_gather(sandbox.warden.pid, &guests);
	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (size_t i = 0; i < count; i++) {
		pid_t pid =
			i ? host_pids_find(&guests, processes[i].inner_pid) : state->stand_in.pid;

		if (pid)
			json_put_signed(&writer, NULL, pid);
	}
	json_end_array(&writer);
	return json_writer_finish(&writer);
}

int verb_ps(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(free) struct process_entry *processes = NULL;
	struct verb_call call = { argc, argv, globals->root, .lock = false };
	enum output_format format = FORMAT_TABLE;
	size_t count = 0;
	int status = verb_open(&syntax, &format, call, &state, error);

	if (status <= 0)
		return status;

	struct sandbox_ref ref = lifecycle_ref(&state);

	if (state.status != OCI_STOPPED)
		status = sandbox_processes(&ref, &processes, &count, error);
	if (status < 0 && status != -ESRCH)
		return status;
	if (format == FORMAT_JSON)
		return verb_print(pids_to_json(globals->root, &state, processes, count), error);
	table_print(processes, count);
	return 0;
}
