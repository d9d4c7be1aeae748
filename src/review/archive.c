/* The changes as an OCI layer, which picket-layer writes. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/part.h"
#include "base/strv.h"
#include "layer/client.h"
#include "review/selection.h"

#define PROGRAM "picket-layer"

static int start(struct layer_job *job, int stream, int file, struct error *error)
{
	char path[PATH_MAX];

	job->words = memfd_create("words", MFD_CLOEXEC);
	if (job->words < 0)
		return error_errno(error, "cannot start " PROGRAM);

	struct subprocess_command command = { path, (char *[]){ PROGRAM, "tar", NULL },
					      .fds = { stream, file, job->words }, .fd_count = 3 };
	return part_path(PROGRAM, path, error) ?: subprocess_start(&job->child, &command, error);
}

/* It says a line for each omission, and a last one if it fails. */
static int finish(struct review *review, struct layer_job *job, struct error *error)
{
	AUTO(buffer_fini) struct buffer words = { 0 };
	struct strv lines = { 0 };
	int status = subprocess_wait(&job->child, NO_DEADLINE);
	int result = 0;

	if (lseek(job->words, 0, SEEK_SET) == 0 && io_read_all(job->words, &words) == 0)
		strv_add_split(&lines, words.data ?: "", '\n');
	if (status == LAYER_INCOMPLETE) {
		review->omissions += MAX(lines.count, 1);
		for (size_t i = 0; i < lines.count && review->note; i++)
			review->note(review->context, lines.items[i]);
	} else if (status != 0 && lines.count > 0) {
		result = error_set(error, -EIO, "%s", lines.items[lines.count - 1]);
	} else if (status != 0) {
		result = error_set(error, -EIO, PROGRAM " ended with status %d", status);
	}
	strv_fini(&lines);
	return result;
}

/* It needs no room on the way, however large the work is. */
static int archive_all(struct review *review, int file, struct error *error)
{
	AUTO(layer_job_fini) struct layer_job job = LAYER_JOB_INIT;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");

	AUTO(close) int stream = ends[0];
	int result = start(&job, ends[1], file, error);

	close(ends[1]);
	if (result < 0)
		return result;
	result = selection_send(review, stream, error);

	bool has_hung_up = result < 0 && review_send(stream, "", 1) < 0;
	return result < 0 && !has_hung_up ? result : finish(review, &job, error) ?: result;
}

int review_archive(struct review *review, int file, struct error *error)
{
	if (!review->path)
		return archive_all(review, file, error);

	AUTO(layer_job_fini) struct layer_job job = LAYER_JOB_INIT;
	AUTO(close) int spool = selection_spool(review, error);
	int result = spool < 0 ? spool : start(&job, spool, file, error);

	return result ?: finish(review, &job, error);
}
