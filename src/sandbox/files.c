#include "sandbox/files.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "sandbox/control.h"
#include "sandbox/direct.h"

#include <sys/socket.h>

#define ANSWER_PATIENCE_SECONDS 120
#define EXIT_PATIENCE (5 * NS_PER_SECOND)

int sandbox_files_open(struct sandbox_files *files, const struct sandbox_host *host,
		       const struct exec_request *request, struct error *error)
{
	const struct timeval patience = { ANSWER_PATIENCE_SECONDS, 0 };
	struct oci_process process = *request->process;
	AUTO(message_release) struct message reply = { 0 };
	char *words[] = { "", SERVANT_NAME, NULL };
	int ends[2];

	if (request->narrowing)
		return error_raise(error, ERROR_INVALID, "file calls cannot be narrowed by rules");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");

	AUTO(close) int ours = ends[0];
	AUTO(close) int theirs = ends[1];
	if (setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0)
		return error_errno(error, "cannot make a socket pair");
	process.args = (struct strv){ .items = words, .count = ARRAY_SIZE(words) - 1 };
	process.terminal = false;

	struct direct_exec exec = {
		.id = request->id,
		.process = &process,
		.setting = { .scope = describe_scope(NULL), .fd_count = STDIO_COUNT },
		.fds = (int[]){ theirs, theirs, theirs },
		.call = request->call,
	};

	exec.setting.scope.read_only = request->read_only;

	int connection = direct_exec(host, &exec, &reply, error);

	if (connection == -ENOENT && error->kind != ERROR_NOT_FOUND)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "%s was started by an earlier Picket, which serves no files",
				   request->id);
	if (connection < 0)
		return connection;
	*files = (struct sandbox_files){ .connection = connection,
					 .channel = fd_take(&ours),
					 .is_open = true };
	return 0;
}

static bool has_exited(int connection, int64_t deadline)
{
	AUTO(message_release) struct message news = { 0 };

	return io_await_input(connection, deadline) < 0 || control_receive(connection, &news) < 0 ||
	       news.header.type == MESSAGE_EXITED;
}

/* A servant exits at the end of its input. One that is in the middle of a call is killed. */
void sandbox_files_close(struct sandbox_files *files)
{
	int64_t deadline = clock_now() + EXIT_PATIENCE;

	if (!files->is_open)
		return;
	fd_close(&files->channel);
	while (!files->is_busy && !has_exited(files->connection, deadline))
		continue;
	fd_close(&files->connection);
	files->is_open = false;
}

static bool transfer(int channel, bool sends, char *bytes, size_t size)
{
	while (size) {
		ssize_t moved = TEMP_FAILURE_RETRY(sends ? send(channel, bytes, size, MSG_NOSIGNAL)
							 : recv(channel, bytes, size, 0));

		if (moved <= 0)
			return false;
		bytes += moved;
		size -= moved;
	}
	return true;
}

/* Appends the call's input to `input`, unless that is NULL. Returns where its output goes. */
static void *lay_out(const struct file_argument args[static SERVANT_ARGS],
		     struct servant_request *request, struct buffer *input)
{
	void *output = NULL;

	for (int i = 0; i < SERVANT_ARGS; i++) {
		request->args[i] = args[i].input ? request->input_size : args[i].number;
		if (args[i].input) {
			request->inputs |= 1U << i;
			request->input_size += args[i].size;
			if (input)
				buffer_add(input, args[i].input, args[i].size);
		} else if (args[i].output) {
			request->outputs |= 1U << i;
			request->output_size = args[i].size;
			request->is_counted = args[i].is_counted;
			output = args[i].output;
		}
	}
	return output;
}

static int hang_up(struct sandbox_files *files)
{
	fd_close(&files->channel);
	return -ENOTCONN;
}

int sandbox_files_begin(struct sandbox_files *files, int number,
			const struct file_argument args[static SERVANT_ARGS])
{
	struct servant_request request = { .number = number };
	AUTO(buffer_fini) struct buffer whole = { 0 };

	if (files->deadline && clock_now() > files->deadline)
		return -ETIMEDOUT;
	/* One write wakes the sentry once. */
	buffer_add(&whole, &request, sizeof(request));
	lay_out(args, &request, &whole);
	if (whole.failed)
		return -ENOMEM;
	memcpy(whole.data, &request, sizeof(request));
	files->is_busy = true;
	return transfer(files->channel, true, whole.data, whole.size) ? 0 : hang_up(files);
}

long sandbox_files_finish(struct sandbox_files *files,
			  const struct file_argument args[static SERVANT_ARGS])
{
	struct servant_request request = { 0 };
	struct servant_answer answer;
	void *output = lay_out(args, &request, NULL);

	if (!transfer(files->channel, false, (char *)&answer, sizeof(answer)) ||
	    answer.result < -ERRNO_MAX ||
	    (request.is_counted && answer.result > request.output_size) ||
	    !transfer(files->channel, false, output, servant_output_size(&request, answer.result)))
		return hang_up(files);
	files->is_busy = false;
	return answer.result;
}

long sandbox_files_call(struct sandbox_files *files, int number,
			const struct file_argument args[static SERVANT_ARGS])
{
	return sandbox_files_begin(files, number, args) ?: sandbox_files_finish(files, args);
}
