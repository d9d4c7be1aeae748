#include "warden/changes.h"

#include "base/auto.h"
#include "host/child.h"
#include "warden/run.h"
#include "warden/sentry.h"

#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#define ARCHIVER_MAX (30 * NS_PER_SECOND)
#define EXPORT_MAX (600 * NS_PER_SECOND)

int changes_open(const char *path, struct error *error)
{
	int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);

	return file < 0 ? error_errno(error, "--changes %s", path) : file;
}

/* A sentry that was taken over can keep the stream open past its own death. */
static int await_archiver(pid_t archiver)
{
	AUTO(close) int pidfd = pidfd_open(archiver, 0);

	if (pidfd >= 0 && loop_wait_fd(pidfd, EPOLLIN, clock_now() + ARCHIVER_MAX) == -ETIMEDOUT)
		kill(archiver, SIGKILL);
	return child_reap(archiver);
}

int changes_export(int file, struct error *error)
{
	AUTO(message_release)
	struct message request = {
		.header = { .type = MESSAGE_CHANGES, .run = RUN_FIRST, .value = true }
	};
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, "--changes");
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	message_add_fd(&request, ends[1]);

	pid_t archiver =
		child_spawn_part((char *[]){ "picket-layer", "tar", NULL }, ends[0], file, error);

	close(ends[0]);
	if (archiver < 0)
		return archiver;

	int result = sentry_call(&request, NULL, clock_now() + EXPORT_MAX, error);
	sentry_shut_down();
	if (await_archiver(archiver) != 0 && result == 0)
		result = error_set(error, -EIO, "the archive could not be written");
	return result < 0 ? error_wrap(error, result, "--changes") : 0;
}
