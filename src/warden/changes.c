#include "warden/changes.h"

#include "base/auto.h"
#include "base/part.h"
#include "warden/child.h"
#include "warden/run.h"
#include "warden/sentry.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>

#define EXPORT_MAX (600 * NS_PER_SECOND)

int changes_open(const char *path, struct error *error)
{
	int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);

	return file < 0 ? error_errno(error, "--changes %s", path) : file;
}

static int start_archiver(int stream, int file, pid_t *pid, struct error *error)
{
	char path[PATH_MAX];
	char *arguments[] = { "picket-layer", "tar", NULL };
	posix_spawn_file_actions_t actions;
	int result = part_path(arguments[0], path, error);

	if (result < 0)
		return result;
	posix_spawn_file_actions_init(&actions);
	result = posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
	result = result ?: posix_spawn_file_actions_adddup2(&actions, file, STDOUT_FILENO);
	result = result ?: posix_spawn(pid, path, &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return result ? error_wrap(error, -result, "%s", path) : 0;
}

int changes_export(int file, struct error *error)
{
	AUTO(message_fini)
	struct message request = {
		.header = { .type = MESSAGE_CHANGES, .run = RUN_FIRST, .value = true }
	};
	pid_t archiver = 0;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, "--changes");
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	message_add_fd(&request, ends[1]);

	int result = start_archiver(ends[0], file, &archiver, error);

	close(ends[0]);
	if (result < 0)
		return result;
	result = sentry_call(&request, NULL, clock_now() + EXPORT_MAX, error);
	/* Whatever the sentry said, this ends the stream, so the wait below is short. */
	sentry_shut_down();
	if (child_reap(archiver) != 0 && result == 0)
		result = error_set(error, -EIO, "the archive could not be written");
	return result < 0 ? error_wrap(error, result, "--changes") : 0;
}
