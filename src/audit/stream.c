#include "audit/stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/line.h"
#include "base/auto.h"
#include "base/clock.h"

#define READ_SIZE (256 * KIB)
#define PROGRESS_INTERVAL (200 * NS_PER_MS)
#define FOLLOW_INTERVAL (50 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

enum {
	PERCENT = 100
};

/* Progress goes by this clock, which stands still behind a pager or while following. */
static int64_t work_time(void)
{
	return clock_read(CLOCK_PROCESS_CPUTIME_ID);
}

int stream_open(struct stream *stream, const char *path, struct error *error)
{
	bool is_input = strcmp(path, "-") == 0;
	struct stat status;

	AUTO(close) int fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(error, "%s", path);

	*stream = (struct stream){
		.name = is_input ? "standard input" : path,
		.fd = fd_take(&fd),
		.total = S_ISREG(status.st_mode) ? status.st_size : 0,
		.progress_due =
			isatty(STDERR_FILENO) ? work_time() + PROGRESS_INTERVAL : NO_DEADLINE,
	};
	return 0;
}

static void progress_show(struct stream *stream)
{
	if (work_time() < stream->progress_due)
		return;

	fprintf(stderr, ERASE_LINE "%" PRIu64 " records", stream->line_number);
	if (stream->total > 0 && stream->done <= stream->total)
		fprintf(stderr, ", %d%%", (int)(stream->done * PERCENT / stream->total));
	stream->progress_shown = true;
	stream->progress_due = work_time() + PROGRESS_INTERVAL;
}

void stream_erase_progress(struct stream *stream)
{
	if (stream->progress_shown)
		fputs(ERASE_LINE, stderr);
	stream->progress_shown = false;
}

void stream_close(struct stream *stream)
{
	if (!stream->name)
		return;
	stream_erase_progress(stream);
	close(stream->fd);
	buffer_fini(&stream->pending);
	stream->name = NULL;
}

static bool writer_is_alive(int fd)
{
	struct flock lock = { .l_type = F_RDLCK };

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static ssize_t read_more(struct stream *stream, void *room)
{
	for (;;) {
		/* Asked first: a writer may add its last lines and leave right after a read. */
		bool more_may_come = stream->follow && writer_is_alive(stream->fd);
		ssize_t count = TEMP_FAILURE_RETRY(read(stream->fd, room, READ_SIZE));

		if (count != 0 || !more_may_come)
			return count;
		struct timespec pause = ns_to_timespec(FOLLOW_INTERVAL);
		nanosleep(&pause, NULL);
	}
}

/* Returns 1, 0 at the end, or a negative errno. */
static int refill(struct stream *stream, struct error *error)
{
	buffer_consume(&stream->pending, stream->next);
	stream->next = 0;
	if (stream->pending.size > AUDIT_LINE_MAX)
		return error_set(error, -EBADMSG, "%s: line %" PRIu64 " is too long to be a record",
				 stream->name, stream->line_number + 1);

	void *room = buffer_reserve(&stream->pending, READ_SIZE);
	if (!room)
		return error_wrap(error, -ENOMEM, "%s", stream->name);
	if (stream->follow)
		fflush(stdout);

	ssize_t count = read_more(stream, room);
	if (count < 0)
		return error_errno(error, "%s", stream->name);
	buffer_commit(&stream->pending, count);
	stream->done += count;
	progress_show(stream);
	return count > 0;
}

int stream_next(struct stream *stream, const char **line, size_t *size, struct error *error)
{
	for (;;) {
		size_t left = stream->pending.size - stream->next;
		const char *start = left ? stream->pending.data + stream->next : NULL;
		const char *end = left ? memchr(start, '\n', left) : NULL;

		if (end) {
			*line = start;
			*size = end - start;
			stream->next += *size + 1;
			stream->line_number++;
			return 1;
		}

		int result = refill(stream, error);
		if (result <= 0) {
			stream_erase_progress(stream);
			return result;
		}
	}
}

bool stream_is_cut(const struct stream *stream)
{
	return stream->pending.size > stream->next;
}
