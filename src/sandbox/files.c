#include "sandbox/files.h"

#include "base/auto.h"
#include "base/clock.h"

#include <sys/socket.h>

#define ANSWER_PATIENCE_SECONDS 120
#define EXIT_PATIENCE (5 * NS_PER_SECOND)

int sandbox_files_open(struct sandbox_files *files, const struct sandbox_host *host,
		       const struct exec_request *request, struct error *error)
{
	const struct timeval patience = { ANSWER_PATIENCE_SECONDS, 0 };
	struct oci_process process = *request->process;
	struct exec_request exec = *request;
	char *words[] = { "", SERVANT_NAME, NULL };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");

	AUTO(close) int ours = ends[0];
	AUTO(close) int theirs = ends[1];
	if (setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0)
		return error_errno(error, "cannot make a socket pair");
	process.args = (struct strv){ .items = words, .count = ARRAY_SIZE(words) - 1 };
	process.terminal = false;
	exec.process = &process;
	exec.io = (struct sandbox_io){ .fds = (int[]){ theirs, theirs },
				       .fd_count = 2,
				       .foreground = true };

	int result = sandbox_exec(host, &exec, &files->run, error);
	if (result == -ENOENT && error->kind == ERROR_COMMAND_MISSING)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "%s was started by an earlier Picket, which serves no files",
				   request->id);
	files->is_open = result == 0;
	files->channel = result == 0 ? fd_take(&ours) : -1;
	return result;
}

void sandbox_files_close(struct sandbox_files *files)
{
	if (!files->is_open)
		return;
	fd_close(&files->channel);
	subprocess_wait(&files->run.stand_in, clock_now() + EXIT_PATIENCE);
	subprocess_end(&files->run.stand_in);
	sandbox_run_fini(&files->run);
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

static bool exchange(int channel, struct servant_request *request, const struct buffer *input,
		     void *output, int64_t *result)
{
	struct servant_answer answer;

	if (!transfer(channel, true, (char *)request, sizeof(*request)) ||
	    !transfer(channel, true, input->data, input->size) ||
	    !transfer(channel, false, (char *)&answer, sizeof(answer)) ||
	    answer.result < -ERRNO_MAX ||
	    (request->is_counted && answer.result > request->output_size))
		return false;
	*result = answer.result;
	return transfer(channel, false, output, servant_output_size(request, answer.result));
}

long sandbox_files_call(struct sandbox_files *files, int number,
			const struct file_argument args[static SERVANT_ARGS])
{
	struct servant_request request = { .number = number };
	AUTO(buffer_fini) struct buffer input = { 0 };
	void *output = NULL;
	int64_t result = -ENOTCONN;

	for (int i = 0; i < SERVANT_ARGS; i++) {
		request.args[i] = args[i].input ? input.size : args[i].number;
		if (args[i].input) {
			request.inputs |= 1U << i;
			buffer_add(&input, args[i].input, args[i].size);
		} else if (args[i].output) {
			request.outputs |= 1U << i;
			request.output_size = args[i].size;
			request.is_counted = args[i].is_counted;
			output = args[i].output;
		}
	}
	if (input.failed)
		return -ENOMEM;
	request.input_size = input.size;
	if (exchange(files->channel, &request, &input, output, &result))
		return result;
	fd_close(&files->channel);
	return -ENOTCONN;
}
