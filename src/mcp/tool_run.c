/* The tool `run`. A command is a held call, so what it leaves in the background has somewhere to
 * write. Its timeout is kept here and not by the sandbox, which would hold those processes to it
 * too. */
#include "mcp/tools.h"

#include "base/clock.h"
#include "mcp/session.h"
#include "sandbox/calls.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>

#define DEFAULT_SECONDS 120
#define PROGRESS_INTERVAL (5 * NS_PER_SECOND)
#define KILL_PATIENCE (10 * NS_PER_SECOND)
#define COMMAND_MAX (128 * KIB - 1) /* Linux's limit on one argument */

/* Of each stream. Errors and summaries come last, so the end gets more. */
#define HEAD_SIZE (TOOL_TEXT_MAX / 8)
#define TAIL_SIZE (TOOL_TEXT_MAX / 2 - HEAD_SIZE)

struct excerpt {
	struct buffer head, tail;
	uint64_t dropped; /* between the two */
};

struct command {
	struct tool_use *use;
	char name[CALL_NAME_SIZE];
	struct call_watch watch;
	int socket;
	struct excerpt output, errors;
	bool has_timed_out;
};

static void excerpt_add(struct excerpt *excerpt, const struct buffer *bytes)
{
	size_t first = MIN(bytes->size, HEAD_SIZE - excerpt->head.size);

	buffer_add(&excerpt->head, bytes->data, first);
	if (first < bytes->size)
		buffer_add(&excerpt->tail, bytes->data + first, bytes->size - first);
	if (excerpt->tail.size > TAIL_SIZE) {
		excerpt->dropped += excerpt->tail.size - TAIL_SIZE;
		buffer_consume(&excerpt->tail, excerpt->tail.size - TAIL_SIZE);
	}
}

/* Hands it over to the result. */
static void excerpt_show(struct excerpt *excerpt, struct tool_use *use)
{
	buffer_add(&use->text, excerpt->head.data, excerpt->head.size);
	if (excerpt->dropped)
		tool_note(use, "output truncated: %" PRIu64 " bytes are left out here",
			  excerpt->dropped);
	buffer_add(&use->text, excerpt->tail.data, excerpt->tail.size);
	use->text.failed |= excerpt->head.failed || excerpt->tail.failed;
	buffer_fini(&excerpt->head);
	buffer_fini(&excerpt->tail);
}

/* Returns the socket of its output. */
static int start_shell(const struct command *command, struct oci_process process, const char *shell,
		       struct error *error)
{
	const struct session *session = command->use->session;
	const char *words[] = { shell, "-c", "--", tool_string(command->use, "command"), NULL };
	struct call_start request = {
		session->id, command->name, &process,
		.terms = { .has_no_input = true, .attach_flags = ATTACH_FOLLOW | ATTACH_INTERACT }
	};

	process.args = (struct strv){ (char **)words, ARRAY_SIZE(words) - 1 };
	process.terminal = false;
	*error = (struct error){ 0 };
	return sandbox_call_start(&session->host, &request, &(struct call_facts){ 0 }, error);
}

static int start(struct command *command, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct session *session = command->use->session;

	if (json_get(command->use->arguments, "command")->length > COMMAND_MAX)
		return error_raise(
			error, ERROR_INVALID,
			"the command is over 128 KiB long; put it in a file with write_file");
	session_name_call(session, command->name);
	command->socket = session_check(session, &state, error)
				  ?: start_shell(command, state.process, "bash", error);
	if (error->kind == ERROR_COMMAND_MISSING || error->kind == ERROR_COMMAND_UNRUNNABLE)
		command->socket = start_shell(command, state.process, "sh", error);
	return MIN(command->socket, 0)
		       ?: sandbox_call_watch(&session->host, session->id, command->name,
					     &command->watch, error);
}

/* Closes the socket after the last. */
static void take_output(struct command *command)
{
	AUTO(buffer_fini) struct buffer bytes = { 0 };
	int kind = sandbox_call_receive(command->socket, &bytes, &(struct error){ 0 });

	if (kind == CALL_OUTPUT_STDOUT || kind == CALL_OUTPUT_STDERR)
		excerpt_add(kind == CALL_OUTPUT_STDOUT ? &command->output : &command->errors,
			    &bytes);
	else
		fd_close(&command->socket);
}

/* Returns false if the deadline or a cancellation comes before the end of the output. */
static bool follow(struct command *command, int64_t deadline, int cancellation)
{
	int64_t since = clock_now(), progress = since + PROGRESS_INTERVAL;

	for (int64_t now = since; command->socket >= 0; now = clock_now()) {
		struct pollfd sources[] = { { command->socket, POLLIN, 0 },
					    { cancellation, POLLIN, 0 } };
		struct timespec patience = ns_to_timespec(MAX(MIN(deadline, progress) - now, 0));

		ppoll(sources, ARRAY_SIZE(sources), &patience, NULL);
		if (now >= deadline || sources[1].revents)
			return false;
		if (sources[0].revents)
			take_output(command);
		if (now >= progress && cancellation >= 0)
			command->use->show_progress(command->use, (now - since) / NS_PER_SECOND);
		progress = now >= progress ? now + PROGRESS_INTERVAL : progress;
	}
	return true;
}

static int finish(struct command *command, double seconds, struct error *error)
{
	struct session *session = command->use->session;

	if (!follow(command, clock_now() + (int64_t)(seconds * NS_PER_SECOND),
		    command->use->cancellation)) {
		command->has_timed_out = true;
		sandbox_call_kill(&session->host, session->id, command->name, SIGKILL,
				  &(struct error){ 0 });
		follow(command, clock_now() + KILL_PATIENCE, -1);
	}
	return sandbox_call_await(&command->watch, clock_now() + KILL_PATIENCE, error);
}

static void note_end(const struct command *command, double seconds)
{
	const struct call_result *result = &command->watch.result;
	struct tool_use *use = command->use;

	tool_note_refusals(use, result);
	if (command->has_timed_out)
		tool_note(use, "timed out: it was killed at its timeout of %g seconds", seconds);
	else if (result->facts.flags & CALL_CUT_OFF)
		tool_note(use, "the sandbox ended while it ran");
	else if (result->facts.signal)
		tool_note(use, "killed by signal %d; exit status %d", result->facts.signal,
			  result->facts.status);
	else
		tool_note(use, "exit status %d", result->facts.status);
	use->has_failed = command->has_timed_out || result->facts.status != 0;
}

int tool_run(struct tool_use *use, struct error *error)
{
	const struct json *timeout = json_get(use->arguments, "timeout");
	double seconds = timeout ? strtod(timeout->text, NULL) : DEFAULT_SECONDS;
	struct command command = { use, .watch = CALL_WATCH_INIT, .socket = -1 };
	int result = start(&command, error);

	use->give_way(use);
	result = result ?: finish(&command, seconds, error);
	excerpt_show(&command.output, use);
	if (command.errors.head.size)
		tool_note(use, "stderr");
	excerpt_show(&command.errors, use);
	if (result == 0)
		note_end(&command, seconds);
	fd_close(&command.socket);
	call_watch_fini(&command.watch);
	return result;
}
