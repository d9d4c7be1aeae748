#include "audit/stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/line.h"
#include "audit/parts.h"
#include "base/auto.h"
#include "base/clock.h"

#define READ_SIZE (256 * KIB)
#define PROGRESS_INTERVAL (200 * NS_PER_MS)
#define FOLLOW_INTERVAL (50 * NS_PER_MS)
/* How long a rollback may leave a log without a writer. */
#define RESTART_GRACE (2 * NS_PER_SECOND)
#define TYPE(name) ",\"type\":\"" name "\""
#define LINK_OPENING ",\"part\":"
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
		.path = is_input ? NULL : path,
		.fd = fd,
		.first_fd = fd,
		.total = S_ISREG(status.st_mode) ? status.st_size : 0,
		.progress_due =
			isatty(STDERR_FILENO) ? work_time() + PROGRESS_INTERVAL : NO_DEADLINE,
	};
	fd_take(&fd);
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
	if (stream->fd != stream->first_fd)
		close(stream->fd);
	close(stream->first_fd);
	free(stream->part_path);
	buffer_fini(&stream->link);
	buffer_fini(&stream->pending);
	stream->name = NULL;
}

static bool writer_may_add(struct stream *stream)
{
	struct flock lock = { .l_type = F_RDLCK };

	if (fcntl(stream->first_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) {
		stream->writer_seen_at = clock_now();
		return true;
	}
	return !stream->has_ended && stream->writer_seen_at &&
	       clock_now() < stream->writer_seen_at + RESTART_GRACE;
}

static ssize_t read_more(struct stream *stream, void *room)
{
	for (;;) {
		/* Asked first: a writer may add its last lines and leave right after a read. */
		bool more_may_come =
			stream->follow && stream->place != STREAM_AT_JOIN && writer_may_add(stream);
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

/* Returns 1, or a negative errno. */
static int open_next_part(struct stream *stream, struct error *error)
{
	unsigned part = (unsigned)strtoul(stream->link.data + strlen(LINK_OPENING), NULL, DECIMAL);
	AUTO(free) char *path = stream->path ? part_name(stream->path, part) : NULL;
	AUTO(close) int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	struct stat status;

	if (!path || part <= stream->part)
		return error_set(error, -ENOENT,
				 "%s: the log goes on in part %u; name its first file",
				 stream->name, part);
	if (fd < 0 && errno == ENOENT)
		return error_set(error, -ENOENT, "%s is missing: the log goes on there", path);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(error, "%s", path);

	if (stream->fd != stream->first_fd)
		close(stream->fd);
	stream->fd = fd_take(&fd);
	free(stream->part_path);
	stream->name = stream->part_path = TAKE(path);
	stream->part = part;
	stream->place = STREAM_JOINED;
	stream->total = status.st_size;
	stream->done = 0;
	stream->line_number = 0;
	return 1;
}

/* The members of a rotate or a continue record, without its checksum; NULL if it has none. */
static const char *link_of(const char *line, size_t size, size_t *link_size)
{
	const char *link = memmem(line, size, LINK_OPENING, strlen(LINK_OPENING));
	const char *end = memrchr(line, ',', size);

	if (!link || end <= link)
		return NULL;
	*link_size = end - link;
	return link;
}

static bool has_type(const char *line, size_t size, const char *quoted_type)
{
	const char *comma = memchr(line, ',', size);
	size_t length = strlen(quoted_type);

	return comma && (size_t)(line + size - comma) >= length &&
	       memcmp(comma, quoted_type, length) == 0;
}

/* Returns 1, or a negative errno. */
static int follow_links(struct stream *stream, const char *line, size_t size, struct error *error)
{
	size_t link_size = 0;
	const char *link;

	stream->has_ended |= stream->follow && has_type(line, size, TYPE("end"));
	if (stream->place == STREAM_ROTATED) {
		stream->place = STREAM_AT_JOIN;
	} else if (stream->place != STREAM_WITHIN) {
		link = link_of(line, size, &link_size);
		if (!link || !has_type(line, size, TYPE("continue")) ||
		    link_size != stream->link.size ||
		    memcmp(link, stream->link.data, link_size) != 0)
			return error_set(
				error, -EBADMSG,
				"%s: line %" PRIu64
				" does not go on from the one before: a file was swapped or altered",
				stream->name, stream->line_number);
		stream->place = STREAM_WITHIN;
	} else if (has_type(line, size, TYPE("rotate")) &&
		   (link = link_of(line, size, &link_size))) {
		buffer_clear(&stream->link);
		buffer_add(&stream->link, link, link_size);
		stream->place = STREAM_ROTATED;
	}
	return stream->link.failed ? error_wrap(error, -ENOMEM, "%s", stream->name) : 1;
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
			return follow_links(stream, start, *size, error);
		}

		int result = refill(stream, error);
		if (result == 0 && stream->place == STREAM_AT_JOIN && !stream_is_cut(stream))
			result = open_next_part(stream, error);
		if (result <= 0) {
			stream_erase_progress(stream);
			return result;
		}
	}
}

bool stream_is_cut(const struct stream *stream)
{
	return stream->pending.size > stream->next || stream->place == STREAM_JOINED;
}
