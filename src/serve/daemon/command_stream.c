/* Starting a command, and telling a client of its output and its end. */
#include "protocol/status.h"
#include "serve/daemon/account.h"
#include "serve/daemon/command.h"

#include <ctype.h>
#include <stdio.h>

#define NAME_DIGITS 16
#define DATA_OPENING(stream) "{\"event\":{\"data\":{\"" stream "\":\""
#define DATA_CLOSING "\"}}}"

static void event_begin(struct json_writer *writer, const char *kind)
{
	json_writer_init(writer, false);
	json_begin_object(writer, NULL);
	json_begin_object(writer, "event");
	json_begin_object(writer, kind);
}

static int event_send(struct rpc *rpc, struct json_writer *writer)
{
	json_end_object(writer);
	json_end_object(writer);
	json_end_object(writer);
	return rpc_send(rpc, writer);
}

/* The words are those of Go's os package, which clients have come to show. */
static int send_end(struct rpc *rpc, const struct call_facts *facts)
{
	struct json_writer writer;
	char status[NAME_MAX];

	if (facts->signal) {
		const char *name = strsignal(facts->signal);

		snprintf(status, sizeof(status), "signal: %c%s", tolower(*name), name + 1);
	} else {
		snprintf(status, sizeof(status), "exit status %d", facts->status);
	}
	event_begin(&writer, "end");
	json_put_signed(&writer, "exitCode", facts->signal ? -1 : facts->status);
	json_put_boolean(&writer, "exited", !facts->signal);
	json_put_string(&writer, "status", status);
	json_put_string(&writer, "error", facts->status ? status : NULL);
	return event_send(rpc, &writer);
}

/* `is_starter` says whose timeout it had. */
static int finish(struct rpc *rpc, const struct buffer *bytes, bool is_starter, struct error *error)
{
	struct reader body = reader_of(bytes->data, bytes->size);
	struct call_facts facts;

	if (!reader_copy(&body, &facts, sizeof(facts)) || !call_facts_are_valid(&facts))
		return error_set(error, -EBADMSG, "the sandbox gave a malformed answer");
	if (facts.flags & CALL_CUT_OFF)
		return error_raise(error, ERROR_NOT_RUNNING, "the sandbox has ended");
	if (is_starter && (facts.limits & CALL_MET_TIMEOUT))
		return rpc_expired(rpc, error);
	return send_end(rpc, &facts);
}

static const char *data_opening(const struct call_facts *facts, int kind)
{
	if (facts->flags & CALL_ON_TERMINAL)
		return DATA_OPENING("pty");
	return kind == CALL_OUTPUT_STDERR ? DATA_OPENING("stderr") : DATA_OPENING("stdout");
}

static int relay(struct rpc *rpc, int socket, const struct call_facts *facts, bool is_starter,
		 struct error *error)
{
	struct json_writer writer;

	event_begin(&writer, "start");
	json_put_signed(&writer, "pid", facts->pid);

	int result = event_send(rpc, &writer);

	while (result == 0) {
		AUTO(buffer_fini) struct buffer bytes = { 0 };
		int kind = rpc_await(rpc, socket, error)
				   ?: sandbox_call_receive(socket, &bytes, error);

		if (kind <= CALL_OUTPUT_END)
			return kind < 0 ? kind : finish(rpc, &bytes, is_starter, error);
		if (kind == CALL_OUTPUT_DROPPED)
			return error_set(error, -ENOMEM,
					 "the sandbox had no memory for some of the output");
		result = rpc_send_bytes(rpc, data_opening(facts, kind), &bytes, DATA_CLOSING);
	}
	return result;
}

int command_connect(struct rpc *rpc, struct error *error)
{
	struct call_facts facts = { 0 };
	AUTO(close)
	int socket = command_select(rpc, true, &facts, error)
			     ?: command_attach(rpc, &facts, ATTACH_LISTEN, error);

	return socket < 0 ? socket : relay(rpc, socket, &facts, false, error);
}

struct winsize command_read_size(const struct json *pty)
{
	const struct json *size = json_get(pty, "size");

	return (struct winsize){ .ws_row = json_unsigned(json_get(size, "rows"), UINT16_MAX),
				 .ws_col = json_unsigned(json_get(size, "cols"), UINT16_MAX) };
}

static void note_fini_auto(struct command_note *note)
{
	strv_fini(&note->words);
	strv_fini(&note->environment);
}

static void note_read(struct command_note *note, const struct json *message)
{
	const struct json *process = json_require(message, "process");
	const char *program = json_string(json_get(process, "cmd")) ?: "";

	if (process && !*program)
		json_fail(process, "cmd is missing");
	json_allocated(message, strv_add(&note->words, program) == 0);
	json_strings(json_get(process, "args"), &note->words);
	environment_read(json_get(process, "envs"), &note->environment);
	note->cwd = json_string(json_get(process, "cwd")) ?: "";
	note->tag = json_string(json_get(message, "tag")) ?: "";
}

/* Returns the socket of its output. */
static int launch(const struct request *request, const struct oci_process *process,
		  const struct command_note *note, struct call_terms terms,
		  struct call_facts *facts, struct error *error)
{
	AUTO(buffer_fini) struct buffer packed = { .limit = CALL_NOTE_MAX };
	char name[sizeof(COMMAND_PREFIX) + NAME_DIGITS] = COMMAND_PREFIX;
	struct call_start start = { request->instance->id, name, process, terms, &packed };

	command_note_pack(&packed, note);
	if (packed.failed)
		return error_raise(error, ERROR_INVALID,
				   "the command and its variables are larger than %zu bytes",
				   CALL_NOTE_MAX);

	int socket = token_make(name + strlen(COMMAND_PREFIX), NAME_DIGITS + 1, error)
			     ?: sandbox_call_start(&request->server->host, &start, facts, error);

	/* The sentry says this in runc's words, which speak of a config.json. */
	if (socket == -EINVAL && error->kind == ERROR_OTHER)
		return error_raise(error, ERROR_INVALID,
				   "cwd '%.512s' does not exist, or is no folder", process->cwd);
	return socket;
}

int command_start(struct rpc *rpc, struct error *error)
{
	AUTO(note_fini) struct command_note note = { 0 };
	AUTO(actor_fini) struct actor actor = ACTOR_INIT;
	struct oci_process *process = &actor.state.process;
	const struct json *pty = json_get(rpc->message, "pty"),
			  *input = json_get(rpc->message, "stdin");
	struct winsize size = command_read_size(pty);
	struct call_terms terms = { rpc->timeout, input && !json_boolean(input), ATTACH_LISTEN };
	struct call_facts facts = { 0 };

	note_read(&note, rpc->message);

	int result = json_status(rpc->message) ?: actor_authorize(&actor, rpc->request, error);

	result = result ?: actor_prepare(&actor, rpc->request, note.cwd, &note.environment, error);
	result = result ?: strv_extend(&process->args, &note.words);
	process->terminal = pty;
	process->rows = size.ws_row;
	process->columns = size.ws_col;

	AUTO(close)
	int socket = result ?: launch(rpc->request, process, &note, terms, &facts, error);

	return socket < 0 ? socket : relay(rpc, socket, &facts, true, error);
}
