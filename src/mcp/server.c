#include "mcp/server.h"

#include "base/clock.h"
#include "mcp/queue.h"

#include <poll.h>
#include <sys/eventfd.h>

#define READ_SIZE (64 * KIB)
/* How long calls may go on after the end of the input, and after they are cancelled. */
#define LAST_CALLS_PATIENCE (5 * NS_PER_SECOND)
#define CANCEL_PATIENCE (30 * NS_PER_SECOND)

struct server {
	struct session *session;
	struct queue *queue;
	struct rpc_peer peer;
	struct buffer line; /* so far. One that is too long has `failed`. */
};

static void describe_sandbox(const struct session *session, struct buffer *text)
{
	const struct strv *allowed = &session->arguments.settings.allow;

	buffer_printf(
		text,
		"These tools work in one Linux sandbox, which keeps its files and processes from "
		"call to call. The working folder is %s. ",
		session->recipe.config.process.cwd);
	buffer_add_text(text,
			allowed->count ? "On the network it can reach only:" : "It has no network");
	for (size_t i = 0; i < allowed->count; i++)
		buffer_printf(text, "%s %s", i ? ";" : "", allowed->items[i]);
	buffer_add_text(
		text,
		". No tool can change what the sandbox allows. If a result says that something "
		"was refused, and the task needs it, tell the user.");
}

/* Some clients start a second server only to ask for its revisions. That one makes no sandbox, so
 * it cannot take the name or the audit log of the real one. */
static int take_line(struct server *server, struct error *error)
{
	const struct buffer *line = &server->line;

	if (line->failed) {
		client_send(rpc_error(&(struct rpc_message){ 0 }, RPC_INVALID_REQUEST,
				      "the message is over 32 MiB long"));
		return 0;
	}
	if (line->size == 0 || strspn(line->data, " \t\r") == line->size)
		return 0;

	AUTO(rpc_message_free)
	struct rpc_message *message = rpc_read(&server->peer, line->data, line->size);

	if (!message)
		return -ENOMEM;

	int result = message->needs_sandbox && !server->session->has_started
			     ? session_start(server->session, error)
			     : 0;

	if (result < 0)
		client_send(rpc_error(message, RPC_INTERNAL_ERROR,
				      *error->text ? error->text : strerror(-result)));
	else if (message->tool)
		queue_add(server->queue, TAKE(message));
	else if (message->cancelled)
		queue_cancel(server->queue, message->cancelled);
	else
		client_send(TAKE(message->answer));
	return result;
}

/* Returns 1 while there may be more. */
static int take_input(struct server *server, struct error *error)
{
	char bytes[READ_SIZE];
	ssize_t count = read(STDIN_FILENO, bytes, sizeof(bytes));
	const char *rest = bytes;

	if (count < 0)
		return errno == EAGAIN ? 1 : error_errno(error, "standard input");
	if (count == 0)
		return take_line(server, error);
	for (const char *end; (end = memchr(rest, '\n', bytes + count - rest)); rest = end + 1) {
		buffer_add(&server->line, rest, end - rest);

		int result = take_line(server, error);

		if (result < 0)
			return result;
		buffer_clear(&server->line);
	}
	buffer_add(&server->line, rest, bytes + count - rest);
	return 1;
}

/* Returns false if the time runs out or a signal comes first. */
static bool await_calls(struct queue *queue, int signals, int64_t patience)
{
	int64_t deadline = clock_now() + patience;
	eventfd_t count;

	while (!queue_is_empty(queue)) {
		struct pollfd sources[] = { { queue->emptied, POLLIN, 0 }, { signals, POLLIN, 0 } };
		struct timespec left = ns_to_timespec(MAX(deadline - clock_now(), 0));

		if (ppoll(sources, ARRAY_SIZE(sources), &left, NULL) == 0 || sources[1].revents)
			return false;
		eventfd_read(queue->emptied, &count);
	}
	return true;
}

static int converse(struct server *server, int signals, struct error *error)
{
	int result = 1;

	while (result > 0) {
		struct pollfd sources[] = { { STDIN_FILENO, POLLIN, 0 },
					    { STDOUT_FILENO, 0, 0 },
					    { signals, POLLIN, 0 } };

		if (TEMP_FAILURE_RETRY(poll(sources, ARRAY_SIZE(sources), -1)) < 0)
			return error_errno(error, "poll");
		if (sources[1].revents || sources[2].revents)
			return 0;
		result = take_input(server, error);
	}
	if (result == 0)
		await_calls(server->queue, signals, LAST_CALLS_PATIENCE);
	return result;
}

int server_run(struct session *session, int signals, struct error *error)
{
	/* A job's thread is still unlocking it when the queue shows as empty. */
	static struct queue queue;
	AUTO(buffer_fini) struct buffer instructions = { 0 };
	struct server server = { session, &queue, .line.limit = RPC_LINE_MAX };
	int result = queue_init(&queue, session, error);

	if (result < 0)
		return result;
	describe_sandbox(session, &instructions);
	server.peer.instructions = instructions.data ?: "";
	result = converse(&server, signals, error);
	buffer_fini(&server.line);
	queue_cancel(&queue, NULL);
	/* A tool is stuck, as on a client that reads no more. The janitor needs nothing of us. */
	if (!await_calls(&queue, -1, CANCEL_PATIENCE))
		_exit(EXIT_FAILURE);
	return result;
}
