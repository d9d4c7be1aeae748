#include "serve/code/dialogue.h"

#include "base/clock.h"
#include "base/visible.h"
#include "sandbox/calls.h"
#include "serve/core/instance.h"

#include <signal.h>

#define GATHER_TIME (20 * NS_PER_MS)
#define START_PATIENCE (60 * NS_PER_SECOND)
/* How long an interpreter has to show that it is ready, before the next interruption. */
#define INTERRUPT_INTERVAL (2 * NS_PER_SECOND)

static int say(struct dialogue *dialogue, const struct json *code, const struct json *environment)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_string(&writer, "mark", dialogue->cell.mark);
	if (code)
		json_put_text(&writer, "code", code->text, code->length);
	json_begin_object(&writer, "env");
	json_for_each(variable, environment, JSON_OBJECT)
		json_put_text(&writer, variable->key, variable->text, variable->length);
	json_end_object(&writer);
	json_end_object(&writer);

	AUTO(free) char *line = json_writer_finish(&writer);

	/* The first newline ends whatever an earlier request has sent only a part of. */
	buffer_clear(&dialogue->input);
	buffer_printf(&dialogue->input, "\n%s\n", line ?: "");
	dialogue->sent = 0;
	return line && !dialogue->input.failed ? 0 : -ENOMEM;
}

static int begin_cell(struct dialogue *dialogue, struct error *error)
{
	cell_fini(&dialogue->cell);
	dialogue->cell = (struct cell){ 0 };
	return token_make(dialogue->cell.mark, CELL_MARK_SIZE, error) ?: say(dialogue, NULL, NULL);
}

static void send_some(struct dialogue *dialogue)
{
	size_t size = MIN(dialogue->input.size - dialogue->sent, CALL_PIECE_MAX);

	if (sandbox_call_send(dialogue->socket, CALL_INPUT_BYTES,
			      dialogue->input.data + dialogue->sent, size) != -EAGAIN)
		dialogue->sent += size;
}

static int explain_end(struct dialogue *dialogue, struct error *error)
{
	AUTO(call_watch_fini) struct call_watch watch = CALL_WATCH_INIT;
	AUTO(buffer_fini) struct buffer words = { 0 };
	const struct request *request = dialogue->request;
	const struct buffer *complaint = &dialogue->cell.complaint;
	const struct call_facts *facts = &watch.result.facts;
	int result = sandbox_call_watch(&request->server->host, request->instance->id,
					dialogue->call, &watch, error)
			     ?: sandbox_call_await(&watch, clock_now() + START_PATIENCE, error);

	if (result < 0)
		return result;
	if (facts->flags & CALL_CUT_OFF)
		return error_raise(error, ERROR_NOT_RUNNING, "the sandbox is not running");
	dialogue->was_killed = facts->flags & CALL_KILLED;
	if (dialogue->was_killed)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "the context was restarted or removed");
	if (cell_phase(&dialogue->cell) == CELL_AWAITED && complaint->size)
		visible_add(&words, complaint->data,
			    complaint->size - (complaint->data[complaint->size - 1] == '\n'));
	else
		buffer_add_text(&words, "its variables are lost");
	return error_raise(
		error, ERROR_WRONG_STATUS, "the interpreter ended with status %d%s: %s",
		facts->status,
		strcmp(call_result_reason(&watch.result), "oom") == 0 ? ", for lack of memory" : "",
		words.data ?: "");
}

static int receive_some(struct dialogue *dialogue, struct error *error)
{
	AUTO(buffer_fini) struct buffer bytes = { 0 };
	int kind = sandbox_call_receive(dialogue->socket, &bytes, error);

	if (kind == CALL_OUTPUT_STDOUT || kind == CALL_OUTPUT_STDERR)
		cell_feed(&dialogue->cell, kind == CALL_OUTPUT_STDOUT ? CELL_STDOUT : CELL_STDERR,
			  bytes.data, bytes.size);
	return kind == CALL_OUTPUT_END ? explain_end(dialogue, error) : MIN(kind, 0);
}

/* Moves what can be moved, once, or waits until the deadline. */
static int exchange(struct dialogue *dialogue, int64_t deadline, struct error *error)
{
	struct pollfd source = { dialogue->socket,
				 POLLIN | (dialogue->sent < dialogue->input.size ? POLLOUT : 0),
				 0 };
	struct timespec patience = ns_to_timespec(MAX(deadline - clock_now(), 0));
	int result = dialogue->is_detached ? MAX(ppoll(&source, 1, &patience, NULL), 0)
					   : request_await(dialogue->request, &source, 1, deadline);

	if (result <= 0)
		return result;
	if (source.revents & POLLOUT)
		send_some(dialogue);
	return source.revents & ~POLLOUT ? receive_some(dialogue, error) : 0;
}

/* Gives -ETIMEDOUT if it is not ready by then. */
static int await_ready(struct dialogue *dialogue, int64_t patience, struct error *error)
{
	int64_t deadline = clock_now() + patience;
	int result = 0;

	while (result == 0 && cell_phase(&dialogue->cell) == CELL_AWAITED) {
		result = clock_now() < deadline ? exchange(dialogue, deadline, error) : -ETIMEDOUT;
		buffer_clear(&dialogue->cell.lines);
	}
	return result;
}

/* It is seen through even if the client leaves, since a later one would interrupt it as it starts.
 */
int dialogue_greet(struct dialogue *dialogue, struct error *error)
{
	dialogue->is_detached = true;

	int result = begin_cell(dialogue, error) ?: await_ready(dialogue, START_PATIENCE, error);

	dialogue->is_detached = false;
	return result == -ETIMEDOUT ? error_raise(error, ERROR_WRONG_STATUS,
						  "the interpreter has not started within a minute")
				    : result;
}

/* An interpreter that waits for a child may not heed a signal that the child does not get. */
static void interrupt_all(const struct dialogue *dialogue)
{
	const struct request *request = dialogue->request;

	sandbox_call_kill(&request->server->host, request->instance->id, dialogue->call, SIGINT,
			  &(struct error){ 0 });
}

/* The interpreter alone is signalled first, which spares the servers that earlier cells have
 * started. */
static void interrupt(struct dialogue *dialogue)
{
	const uint32_t signo = SIGINT;
	struct error ignored = { 0 };

	dialogue->is_detached = true;
	sandbox_call_send(dialogue->socket, CALL_INPUT_SIGNAL, &signo, sizeof(signo));
	if ((begin_cell(dialogue, &ignored)
		     ?: await_ready(dialogue, INTERRUPT_INTERVAL, &ignored)) == -ETIMEDOUT)
		interrupt_all(dialogue);
}

/* An interpreter that is only slow to answer ignores the signal. */
static int clear_the_way(struct dialogue *dialogue, struct error *error)
{
	int result =
		begin_cell(dialogue, error) ?: await_ready(dialogue, INTERRUPT_INTERVAL, error);

	while (result == -ETIMEDOUT) {
		interrupt_all(dialogue);
		result = await_ready(dialogue, INTERRUPT_INTERVAL, error);
	}
	return result;
}

static int relay(struct dialogue *dialogue, struct error *error)
{
	struct cell *cell = &dialogue->cell;
	int64_t flush_time = NO_DEADLINE;
	int result = 0;

	while (result == 0 && cell_phase(cell) != CELL_ENDED) {
		result = exchange(dialogue, flush_time, error);
		if (clock_now() >= flush_time)
			cell_flush(cell);
		flush_time = cell_has_text(cell) ? MIN(flush_time, clock_now() + GATHER_TIME)
						 : NO_DEADLINE;
		if (result == 0 && cell->lines.size) {
			result = cell->lines.failed
					 ? -ENOMEM
					 : answer_write(dialogue->request, cell->lines.data,
							cell->lines.size);
			buffer_clear(&cell->lines);
		}
	}
	cell_flush(cell);
	return result;
}

int dialogue_run(struct dialogue *dialogue, const struct json *code, const struct json *environment,
		 struct error *error)
{
	int result = clear_the_way(dialogue, error) ?: say(dialogue, code, environment);

	if (result < 0)
		return result;
	result = relay(dialogue, error);
	if (result == -EPIPE)
		interrupt(dialogue);
	return result;
}

void dialogue_fini_auto(struct dialogue *dialogue)
{
	fd_close(&dialogue->socket);
	cell_fini(&dialogue->cell);
	buffer_fini(&dialogue->input);
}
