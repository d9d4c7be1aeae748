#include "images/helper.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/part.h"
#include "base/subprocess.h"
#include "base/visible.h"

#define TICK (200 * NS_PER_MS)
#define WORDS_MAX (4 * KIB)
#define SKOPEO UNPACK_PROGRAM, UNPACK_FETCH, "skopeo"
#define SKOPEO_MESSAGE "level=fatal msg=\""

struct helper {
	const struct helper_work *work;
	/* Is called at each tick and after new output, which it may consume. */
	int (*attend)(struct helper *helper);
	void *subject;
	struct subprocess child;
	int pipe, words;
	struct buffer output;
};

#define HELPER_INIT(work, attend, subject)                                                    \
	{                                                                                     \
		work, attend, subject, .pipe = -1, .words = -1, .output.limit = JSON_SIZE_MAX \
	}

static void helper_fini_auto(struct helper *helper)
{
	subprocess_end(&helper->child);
	fd_close(&helper->pipe);
	fd_close(&helper->words);
	buffer_fini(&helper->output);
}

static int helper_start(struct helper *helper, const char *const *arguments, const int *fds,
			struct error *error)
{
	char path[PATH_MAX];
	int ends[2];

	helper->words = memfd_create("words", MFD_CLOEXEC);
	if (helper->words < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, "cannot start " UNPACK_PROGRAM);
	helper->pipe = ends[0];

	AUTO(close) int theirs = ends[1];
	struct subprocess_command command = {
		.path = path,
		.arguments = (char *const *)arguments,
		.fds = { -1, theirs, helper->words },
		.fd_count = fds ? UNPACK_FD_COUNT : UNPACK_FD_SOURCE,
	};

	for (size_t i = UNPACK_FD_SOURCE; i < command.fd_count; i++)
		command.fds[i] = fds[i];
	return part_path(UNPACK_PROGRAM, path, error)
		       ?: subprocess_start(&helper->child, &command, error);
}

/* skopeo ends with a line of its log, in which the message is quoted. */
static const char *unquote(char *words)
{
	char *message = strstr(words, SKOPEO_MESSAGE), *end = words;

	if (!message)
		return words;
	for (message += strlen(SKOPEO_MESSAGE); *message && *message != '"'; message++) {
		bool is_escape = message[0] == '\\' && message[1];

		message += is_escape;
		*end++ = is_escape && *message == 'n' ? ' ' : *message;
	}
	*end = '\0';
	return words;
}

/* The words may be a registry's or a layer's. */
static int helper_failure(const struct helper *helper, int status, struct error *error)
{
	AUTO(buffer_fini) struct buffer shown = { 0 };
	char words[WORDS_MAX] = "";
	off_t end = lseek(helper->words, 0, SEEK_END);
	off_t start = MAX(end - (off_t)sizeof(words) + 1, 0);

	if (status == UNPACK_TOO_LARGE)
		return -EFBIG;
	if (pread(helper->words, words, sizeof(words) - 1, start) <= 0)
		return error_set(error, -EIO, "the pull's helper ended with status %d", status);

	size_t length = strlen(unquote(words));

	while (length > 0 && strchr(" \n", words[length - 1]))
		length--;
	visible_add(&shown, words, length);
	return error_set(error, -EIO, "%s", shown.data ?: "the pull's helper failed");
}

static int helper_run(struct helper *helper, const char *const *arguments, const int *fds,
		      struct error *error)
{
	int result = helper_start(helper, arguments, fds, error);

	for (ssize_t size = 1; result == 0 && size != 0;) {
		char chunk[PIPE_BUF];

		if (io_await_input(helper->pipe, clock_now() + TICK) != -ETIMEDOUT) {
			size = TEMP_FAILURE_RETRY(read(helper->pipe, chunk, sizeof(chunk)));
			if (size < 0)
				return -errno;
			buffer_add(&helper->output, chunk, size);
		}
		result = helper->output.failed ? -ENOBUFS : helper->attend(helper);
	}
	if (result < 0)
		return result;

	int status = subprocess_wait(&helper->child, NO_DEADLINE);
	return status <= 0 ? status : helper_failure(helper, status, error);
}

static int tell(const struct helper *helper, enum pull_stage stage, uint64_t done, uint64_t total)
{
	const struct pull_options *options = helper->work->options;

	return options->progress ? options->progress(options->context, stage, done, total) : 0;
}

static int attend_inspection(struct helper *helper)
{
	return tell(helper, PULL_FETCHING, 0, 0);
}

int helper_inspect(const struct helper_work *work, struct buffer *config, struct error *error)
{
	AUTO(helper_fini) struct helper helper = HELPER_INIT(work, attend_inspection, NULL);
	const char *command[] = { SKOPEO, "inspect", "--config", "--raw", work->reference->source,
				  NULL };
	int result = helper_run(&helper, command, NULL, error);

	if (result == 0 && helper.output.size > 0)
		buffer_add(config, helper.output.data, helper.output.size);
	return result;
}

static uint64_t folder_size(const char *folder)
{
	struct strv names = { 0 };
	char path[PATH_MAX];
	struct stat status;
	uint64_t size = 0;

	catalog_read_folder(folder, &names);
	for (size_t i = 0; i < names.count; i++)
		if (stat(catalog_path(path, folder, names.items[i]), &status) == 0)
			size += status.st_size;
	strv_fini(&names);
	return size;
}

static int attend_fetch(struct helper *helper)
{
	uint64_t size = folder_size(helper->subject);

	buffer_clear(&helper->output);
	return size > helper->work->limit ? -EFBIG : tell(helper, PULL_FETCHING, size, 0);
}

int helper_fetch(const struct helper_work *work, const char *folder, struct error *error)
{
	AUTO(helper_fini) struct helper helper = HELPER_INIT(work, attend_fetch, (char *)folder);
	char target[sizeof("dir:") + PATH_MAX];
	const char *command[] = {
		SKOPEO, "copy", "--quiet", work->reference->source, target, NULL
	};

	snprintf(target, sizeof(target), "dir:%s", folder);
	return helper_run(&helper, command, NULL, error);
}

static int attend_unpacking(struct helper *helper)
{
	struct unpack_report *report = helper->subject;

	while (helper->output.size >= sizeof(*report)) {
		memcpy(report, helper->output.data, sizeof(*report));
		buffer_consume(&helper->output, sizeof(*report));
	}
	report->id[DIGEST_SIZE - 1] = '\0';
	return tell(helper, PULL_UNPACKING, MIN(report->done, report->total), report->total);
}

int helper_unpack(const struct helper_work *work, const int *fds, struct unpack_report *report,
		  struct error *error)
{
	AUTO(helper_fini) struct helper helper = HELPER_INIT(work, attend_unpacking, report);
	char limit[sizeof("18446744073709551615")];
	const char *command[] = { UNPACK_PROGRAM, work->reference->form, limit,
				  work->reference->tag, NULL };

	snprintf(limit, sizeof(limit), "%" PRIu64, work->limit);
	*report = (struct unpack_report){ 0 };
	return helper_run(&helper, command, fds, error);
}
