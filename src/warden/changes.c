#include "warden/changes.h"

#include "base/auto.h"
#include "host/child.h"
#include "warden/run.h"
#include "warden/sentry.h"

#include <fcntl.h>
#include <sys/stat.h>

#define ARCHIVER_MAX (30 * NS_PER_SECOND)
#define EXPORT_MAX (600 * NS_PER_SECOND)

int changes_open(const char *path, struct error *error)
{
	int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);

	return file < 0 ? error_errno(error, "--changes %s", path) : file;
}

/* A sentry that was taken over can keep the stream open past its own death. */
static bool await_archiver(struct subprocess *archiver)
{
	loop_wait_fd(archiver->pidfd, EPOLLIN, clock_now() + ARCHIVER_MAX);

	int status = subprocess_wait(archiver, 0);

	subprocess_end(archiver);
	return status == 0;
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

	struct subprocess archiver = { 0 };
	int result = child_start_part(&archiver, (char *[]){ "picket-layer", "tar", NULL },
				      (int[]){ ends[0], file, STDERR_FILENO }, error);

	close(ends[0]);
	if (result < 0)
		return result;
	result = sentry_call(&request, NULL, clock_now() + EXPORT_MAX, error);
	sentry_shut_down();
	if (!await_archiver(&archiver) && result == 0)
		result = error_set(error, -EIO, "the archive could not be written");
	return result < 0 ? error_wrap(error, result, "--changes") : 0;
}
