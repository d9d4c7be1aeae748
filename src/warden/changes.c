#include "warden/changes.h"

#include "base/auto.h"
#include "host/child.h"
#include "layer/client.h"
#include "policy/settings.h"
#include "warden/run.h"
#include "warden/sentry.h"
#include "warden/warden.h"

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
static bool await_archiver(struct subprocess *archiver, int64_t patience)
{
	loop_wait_fd(archiver->pidfd, EPOLLIN, clock_now() + patience);

	int status = subprocess_wait(archiver, 0);

	subprocess_end(archiver);
	return status == 0 || status == LAYER_INCOMPLETE;
}

static int export_store(const char *work_folder, int file, struct error *error)
{
	struct subprocess archiver = { 0 };

	sentry_shut_down();

	int result = layer_archive_start(&archiver, work_folder, file, STDERR_FILENO, error);
	if (result == 0 && !await_archiver(&archiver, EXPORT_MAX))
		result = error_set(error, -EIO, "the archive could not be written");
	return result < 0 ? error_wrap(error, result, "--changes") : 0;
}

static int export_memory(int file, struct error *error)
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
	if (!await_archiver(&archiver, ARCHIVER_MAX) && result == 0)
		result = error_set(error, -EIO, "the archive could not be written");
	return result < 0 ? error_wrap(error, result, "--changes") : 0;
}

int changes_export(int file, struct error *error)
{
	const struct sandbox_request *request = warden_request();

	if (request->settings->overlay == OVERLAY_DISK)
		return export_store(request->extras.work_folder, file, error);
	return export_memory(file, error);
}
