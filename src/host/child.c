#include "host/child.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/part.h"
#include "protocol/message.h"
#include "protocol/spec.h"
#include "protocol/status.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define REPORT_SECONDS_MAX 120

int child_socket_pair(int *ours, int *theirs, struct error *error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");
	*ours = ends[0];
	*theirs = ends[1];
	return 0;
}

void child_report(int socket, int result, const struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };

	message_set_reply(&reply, &(struct message){ 0 }, result, error);
	message_send(socket, &reply, 0);
}

int child_await_report(int socket, const char *who, struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };

	if (io_await_input(socket, clock_now() + REPORT_SECONDS_MAX * NS_PER_SECOND) == -ETIMEDOUT)
		return error_raise(error, ERROR_NO_ANSWER, "%s is not ready after %ds", who,
				   REPORT_SECONDS_MAX);
	if (message_receive(socket, &reply, 0) < 0)
		return error_set(error, -ECHILD, "%s ended before it was ready", who);
	return message_result(&reply, error);
}

int child_run(int (*work)(void *argument, struct error *error), void *argument, struct error *error)
{
	AUTO(close) int ours = -1;
	AUTO(close) int theirs = -1;
	int result = child_socket_pair(&ours, &theirs, error);

	if (result < 0)
		return result;

	pid_t pid = fork();
	if (pid < 0)
		return error_errno(error, "cannot fork");
	if (pid == 0) {
		child_report(theirs, work(argument, error), error);
		_exit(EXIT_SUCCESS);
	}
	fd_close(&theirs);
	result = child_await_report(ours, "a helper process", error);
	kill(pid, SIGKILL);
	child_reap(pid);
	return result;
}

void child_close_others(const int *keep, size_t count)
{
	for (int first = STDIO_COUNT;;) {
		int next_kept = INT_MAX;

		for (size_t i = 0; i < count; i++)
			if (keep[i] >= first)
				next_kept = MIN(next_kept, keep[i]);
		if (next_kept > first)
			close_range(first, next_kept - 1, 0);
		if (next_kept == INT_MAX)
			return;
		first = next_kept + 1;
	}
}

int child_silence(int fd)
{
	int null = open("/dev/null", O_RDWR);

	if (null < 0)
		return -errno;
	if (null == fd)
		return 0;

	int result = dup2(null, fd) < 0 ? -errno : 0;
	close(null);
	return result;
}

int child_reap(pid_t pid)
{
	int status;

	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0)
		return STATUS_OWN_FAILURE;
	return status_from_wait(status);
}

int child_start_part(struct subprocess *child, char *const *arguments, const int *stdio,
		     struct error *error)
{
	char path[PATH_MAX];
	struct subprocess_command command = {
		.path = path,
		.arguments = arguments,
		.fds = { stdio[STDIN_FILENO], stdio[STDOUT_FILENO], stdio[STDERR_FILENO] },
		.fd_count = STDIO_COUNT,
	};

	return part_path(arguments[0], path, error) ?: subprocess_start(child, &command, error);
}
