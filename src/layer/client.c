#include "layer/client.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/part.h"
#include "base/visible.h"
#include "store/store.h"

#define PROGRAM "picket-layer"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int layer_store_open(struct layer_store *store, const char *work_folder, struct error *error)
{
	AUTO(close) int work = open(work_folder, FOLDER_FLAGS);

	if (work < 0 || (store->top = openat(work, STORE_TOP, FOLDER_FLAGS)) < 0 ||
	    (store->sealed = openat(work, STORE_SEALED, FOLDER_FLAGS)) < 0)
		return error_errno(error, "cannot open the sandbox's files in %s", work_folder);
	store->bases = openat(work, LAYER_BASES, O_RDONLY | O_CLOEXEC);
	return 0;
}

void layer_store_close_auto(struct layer_store *store)
{
	fd_close(&store->top);
	fd_close(&store->sealed);
	fd_close(&store->bases);
}

static int spawn(struct subprocess *child, const char *verb, const struct layer_store *store,
		 int output, int messages, struct error *error)
{
	char path[PATH_MAX];
	struct subprocess_command command = {
		.path = path,
		.arguments = (char *[]){ PROGRAM, (char *)verb, NULL },
		.fds = { store->bases, output,
			 messages, [LAYER_FD_TOP] = store->top, [LAYER_FD_SEALED] = store->sealed },
		.fd_count = LAYER_FD_COUNT,
	};

	return part_path(PROGRAM, path, error) ?: subprocess_start(child, &command, error);
}

int layer_start(struct layer_job *job, const char *verb, const struct layer_store *store,
		int output, struct error *error)
{
	job->words = memfd_create("words", MFD_CLOEXEC);
	if (job->words < 0)
		return error_errno(error, "cannot start " PROGRAM);
	return spawn(&job->child, verb, store, output, job->words, error);
}

int layer_await(struct layer_job *job, struct error *error)
{
	AUTO(buffer_fini) struct buffer shown = { 0 };
	char words[sizeof(error->text)] = "";
	int status = subprocess_wait(&job->child, NO_DEADLINE);

	if (status == 0)
		return 0;
	if (pread(job->words, words, sizeof(words) - 1, 0) <= (ssize_t)strlen(PROGRAM ": "))
		return error_set(error, -EIO, PROGRAM " ended with status %d", status);

	const char *cause = words + strlen(PROGRAM ": ");
	visible_add(&shown, cause, strcspn(cause, "\n"));
	return error_set(error, -EIO, "%s", shown.data ?: PROGRAM " failed");
}

void layer_job_fini_auto(struct layer_job *job)
{
	subprocess_end(&job->child);
	fd_close(&job->words);
}

int layer_run(const char *verb, const struct layer_store *store, int output, struct error *error)
{
	AUTO(layer_job_fini) struct layer_job job = LAYER_JOB_INIT;

	return layer_start(&job, verb, store, output, error) ?: layer_await(&job, error);
}

int layer_archive_start(struct subprocess *child, const char *work_folder, int file, int messages,
			struct error *error)
{
	AUTO(layer_store_close) struct layer_store store = LAYER_STORE_INIT;

	return layer_store_open(&store, work_folder, error)
		       ?: spawn(child, "archive", &store, file, messages, error);
}
