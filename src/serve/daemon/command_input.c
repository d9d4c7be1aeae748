/* What a client sends to a command: bytes, their end, a terminal's size, and signals. Each is
 * answered once the command has it. */
#include "base/clock.h"
#include "serve/core/instance.h"
#include "serve/daemon/base64.h"
#include "serve/daemon/command.h"

#include <signal.h>

#define DEATH_PATIENCE (5 * NS_PER_SECOND)

static int await_socket(struct rpc *rpc, int socket, short events)
{
	int ready =
		request_await(rpc->request, &(struct pollfd){ socket, events, 0 }, 1, NO_DEADLINE);

	return MIN(ready, 0);
}

static int send_piece(struct rpc *rpc, int socket, enum call_input kind, const void *bytes,
		      size_t size, struct error *error)
{
	int result;

	while ((result = sandbox_call_send(socket, kind, bytes, size)) == -EAGAIN)
		if (await_socket(rpc, socket, POLLOUT) < 0)
			return -EPIPE;
	return result == -EPIPE ? error_raise(error, ERROR_NOT_RUNNING, "the sandbox has ended")
				: result;
}

static int deliver(struct rpc *rpc, const struct call_facts *facts, enum call_input kind,
		   struct reader input, struct error *error)
{
	AUTO(buffer_fini) struct buffer answer = { 0 };
	AUTO(close) int socket = command_attach(rpc, facts, ATTACH_CONTROL, error);
	int result = MIN(socket, 0);

	for (bool is_first = true; result == 0 && (input.left || is_first); is_first = false) {
		size_t size = MIN(input.left, CALL_PIECE_MAX);

		result = send_piece(rpc, socket, kind, reader_take(&input, size), size, error);
	}
	result = result ?: send_piece(rpc, socket, CALL_INPUT_DONE, NULL, 0, error);
	result = result ?: await_socket(rpc, socket, POLLIN) ?: sandbox_call_receive(socket, &answer, error);
	if (result == CALL_OUTPUT_UNREAD)
		return error_set(
			error, -EBADF,
			"stdin not enabled or closed: start the command with stdin set to true");
	return MIN(result, 0);
}

static int check_terminal(const struct call_facts *facts, bool is_needed, struct error *error)
{
	if (!!(facts->flags & CALL_ON_TERMINAL) == is_needed)
		return 0;
	return error_set(error, -EBADF, "process %d has %s", facts->pid,
			 is_needed ? "no terminal" : "a terminal, and no stdin of its own");
}

int command_send_input(struct rpc *rpc, struct error *error)
{
	const struct json *input = json_require(rpc->message, "input");
	const struct json *keys = json_get(input, "pty"), *piped = json_get(input, "stdin");
	AUTO(buffer_fini) struct buffer bytes = { 0 };
	struct call_facts facts = { 0 };

	if (input && !keys == !piped)
		json_fail(input, "expected stdin or pty");
	else if (input && base64_read(&bytes, json_string(keys ?: piped) ?: "") < 0)
		json_fail(keys ?: piped, "expected Base64");

	int result =
		command_select(rpc, false, &facts, error) ?: check_terminal(&facts, keys, error);

	return result
		       ?: deliver(rpc, &facts, CALL_INPUT_BYTES, reader_of(bytes.data, bytes.size),
				  error);
}

int command_close_input(struct rpc *rpc, struct error *error)
{
	struct call_facts facts = { 0 };
	int result =
		command_select(rpc, false, &facts, error) ?: check_terminal(&facts, false, error);

	return result ?: deliver(rpc, &facts, CALL_INPUT_CLOSE, reader_of(NULL, 0), error);
}

int command_resize(struct rpc *rpc, struct error *error)
{
	const struct json *pty = json_get(rpc->message, "pty");
	struct winsize size = command_read_size(pty);
	struct call_facts facts = { 0 };
	int result = command_select(rpc, false, &facts, error);

	if (result < 0 || !pty)
		return result;
	return check_terminal(&facts, true, error)
		       ?: deliver(rpc, &facts, CALL_INPUT_RESIZE, reader_of(&size, sizeof(size)),
				  error);
}

/* An enum may be given by its name or by its number. */
static uint32_t read_signal(const struct json *node)
{
	const char *text = node && node->text ? node->text : "";

	if (strcmp(text, "SIGNAL_SIGKILL") == 0 || strcmp(text, "9") == 0)
		return SIGKILL;
	if (strcmp(text, "SIGNAL_SIGTERM") == 0 || strcmp(text, "15") == 0)
		return SIGTERM;
	if (node)
		json_fail(node, "expected SIGNAL_SIGKILL or SIGNAL_SIGTERM");
	return 0;
}

/* A client that has killed a process expects it to be gone. If it is slow to go, it still will. */
static void await_death(const struct request *request, const char *name)
{
	AUTO(call_watch_fini) struct call_watch watch = CALL_WATCH_INIT;
	struct error ignored = { 0 };

	if (sandbox_call_watch(&request->server->host, request->instance->id, name, &watch,
			       &ignored) == 0)
		sandbox_call_await(&watch, clock_now() + DEATH_PATIENCE, &ignored);
}

int command_signal(struct rpc *rpc, struct error *error)
{
	uint32_t signo = read_signal(json_require(rpc->message, "signal"));
	struct call_facts facts = { 0 };
	int result = command_select(rpc, false, &facts, error)
			     ?: deliver(rpc, &facts, CALL_INPUT_SIGNAL,
					reader_of(&signo, sizeof(signo)), error);

	if (result == 0 && signo == SIGKILL)
		await_death(rpc->request, facts.name);
	return result;
}
