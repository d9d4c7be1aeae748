#include "host/child.h"

#include "base/auto.h"
#include "base/part.h"
#include "protocol/message.h"
#include "protocol/spec.h"
#include "protocol/status.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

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

pid_t child_spawn_part(char *const *arguments, int input, int output, struct error *error)
{
	posix_spawn_file_actions_t actions;
	char path[PATH_MAX];
	pid_t pid = 0;
	int result = part_path(arguments[0], path, error);

	if (result < 0)
		return result;
	signal(SIGCHLD, SIG_DFL);
	posix_spawn_file_actions_init(&actions);
	result = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	result = result ?: posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	result = result ?: posix_spawn(&pid, path, &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return result ? error_wrap(error, -result, "%s", path) : pid;
}
