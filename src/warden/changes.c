#include "warden/changes.h"

#include "base/auto.h"
#include "host/child.h"
#include "layer/client.h"
#include "warden/run.h"
#include "warden/sentry.h"
#include "warden/warden.h"

#include <fcntl.h>

#define ARCHIVER_MAX (30 * NS_PER_SECOND)
#define EXPORT_MAX (600 * NS_PER_SECOND)

/* Returns its status. A sentry that was taken over can keep the stream open past its own death. */
static int await_archiver(struct subprocess *archiver, int64_t patience)
{
	loop_wait_fd(archiver->pidfd, EPOLLIN, clock_now() + patience);

	int status = subprocess_wait(archiver, 0);

	subprocess_end(archiver);
	return status < 0 ? EXIT_FAILURE : status;
}

/* Each of these returns picket-layer's status, or a negative errno. */
static int export_store(const char *work_folder, const struct layer_target *target,
			struct error *error)
{
	struct subprocess archiver = { 0 };

	sentry_reap();
	return layer_archive_start(&archiver, work_folder, target->file, target->words, error)
		       ?: await_archiver(&archiver, EXPORT_MAX);
}

static int export_memory(const struct layer_target *target, struct error *error)
{
	AUTO(message_release)
	struct message request = {
		.header = { .type = MESSAGE_CHANGES, .run = RUN_FIRST, .value = true }
	};
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	message_add_fd(&request, ends[1]);

	struct subprocess archiver = { 0 };
	int result = child_start_part(&archiver, (char *[]){ "picket-layer", "tar", NULL },
				      (int[]){ ends[0], target->file, target->words }, error);

	close(ends[0]);
	if (result < 0)
		return result;
	result = sentry_call(&request, NULL, clock_now() + EXPORT_MAX, error);
	sentry_reap();

	int status = await_archiver(&archiver, ARCHIVER_MAX);
	return result ?: status;
}

int changes_export(struct layer_target *target, struct error *error)
{
	const struct sandbox_request *request = warden_request();
	const struct sandbox_extras *extras = &request->extras;
	int status = target_begin(target, error);

	if (status < 0)
		return status;
	status = extras->home ? export_store(extras->work_folder, target, error)
			      : export_memory(target, error);
	if (status < 0)
		return error_wrap(error, status, "--changes");
	return target_finish(target, status, extras->home ?: request->ref.folder, error);
}
