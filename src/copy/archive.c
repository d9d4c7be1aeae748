/* A tar stream as a source or a sink. picket-layer turns it from and into a stream of changes. */
#include "copy/parts.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/part.h"
#include "layer/client.h"
#include "review/parts.h"

#define PROGRAM "picket-layer"

/* Returns the caller's end of the stream of changes. */
static int start(struct layer_job *job, bool reads, int tar, struct error *error)
{
	char path[PATH_MAX];
	int ends[2];

	job->words = memfd_create("words", MFD_CLOEXEC);
	if (job->words < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot start " PROGRAM);

	AUTO(close) int ours = ends[0];
	AUTO(close) int theirs = ends[1];
	struct subprocess_command command = {
		path, (char *[]){ PROGRAM, reads ? "untar" : "plain-tar", NULL },
		.fds = { reads ? tar : theirs, reads ? theirs : tar, job->words }, .fd_count = 3
	};
	return part_path(PROGRAM, path, error) ?: subprocess_start(&job->child, &command, error) ?: fd_take(&ours);
}

struct stream_entry {
	struct entry entry;
	struct change_data data;
};

static ssize_t read_stream(struct entry *entry, void *bytes, size_t capacity, uint64_t *offset)
{
	return change_data_read(&container_of(entry, struct stream_entry, entry)->data, bytes,
				capacity, offset, &(struct error){ 0 });
}

int archive_read(struct copy *copy, struct sink *sink, struct error *error)
{
	AUTO(layer_job_fini) struct layer_job job = LAYER_JOB_INIT;
	AUTO(buffer_fini) struct buffer storage = { 0 };
	AUTO(close) int stream = start(&job, true, copy->source.stream, error);
	struct stream_entry next = { .entry.read = read_stream };
	struct change *change = &next.entry.change;
	int result = MIN(stream, 0);

	while (result == 0 && (result = change_read(stream, &storage, change, error)) == 0 &&
	       change->kind != CHANGE_END) {
		next.data = change_data_of(stream, change);
		if (change->kind == CHANGE_OMITTED)
			copy_omit(copy, change->path, change->target);
		else
			result = sink->take(sink, &next.entry, error)
					 ?: change_data_skip(&next.data, error);
	}
	/* If it has hung up, it knows why. */
	return result == 0 || (result == -EPIPE && stream >= 0) ? layer_await(&job, error) ?: result
								: result;
}

struct archive_sink {
	struct sink sink;
	struct copy *copy;
	struct layer_job job;
	int stream;
	char chunk[COPY_CHUNK_SIZE];
};

static int send_record(const struct archive_sink *tar, const struct change *change)
{
	AUTO(buffer_fini) struct buffer record = { 0 };

	change_pack(&record, change);
	return record.failed ? -ENOMEM : review_send(tar->stream, record.data, record.size);
}

static int send_zeroes(const struct archive_sink *tar, uint64_t size)
{
	static const char zeroes[16 * KIB];
	int result = 0;

	for (; result == 0 && size; size -= MIN(size, sizeof(zeroes)))
		result = review_send(tar->stream, zeroes, MIN(size, sizeof(zeroes)));
	return result;
}

/* The header has promised a size, and exactly so much must follow it. */
static int send_data(struct archive_sink *tar, struct entry *entry)
{
	uint64_t size = entry->change.size, done = 0, offset;
	ssize_t count = 0;
	int result = 0;

	while (result == 0 &&
	       (count = entry->read(entry, tar->chunk, sizeof(tar->chunk), &offset)) > 0 &&
	       offset + count <= size) {
		result = send_zeroes(tar, offset - done)
				 ?: review_send(tar->stream, tar->chunk, count);
		done = offset + count;
	}
	if (result < 0 || count == -ENOTCONN)
		return result ?: -ENOTCONN;
	if (count || (done < size && !entry->ends_in_hole))
		copy_omit(
			tar->copy, entry->change.path,
			count < 0
				? strerror((int)-count)
				: "its contents do not have its size, and are not whole in the archive");
	return send_zeroes(tar, size - done);
}

static int archive_take(struct sink *sink, struct entry *entry, struct error *error)
{
	struct archive_sink *tar = container_of(sink, struct archive_sink, sink);
	int result = send_record(tar, &entry->change)
			     ?: S_ISREG(entry->change.mode) ? send_data(tar, entry)
							    : 0;

	return result == -ENOTCONN ? copy_fail(tar->copy, entry->change.path, result, error)
				   : result;
}

static int archive_close(struct sink *sink, int result, struct error *error)
{
	struct archive_sink *tar = container_of(sink, struct archive_sink, sink);

	result = result
			 ?: send_record(tar, &(struct change){ CHANGE_END, .path = "", .target = "",
							       .same_as = "" });
	close(tar->stream);
	if (result == 0 || result == -EPIPE || result == -ECONNRESET)
		result = layer_await(&tar->job, error) ?: result;
	layer_job_fini_auto(&tar->job);
	free(tar);
	return result;
}

int archive_sink_open(struct copy *copy, struct sink **sink, struct error *error)
{
	AUTO(free) struct archive_sink *tar = malloc(sizeof(*tar));

	if (!tar)
		return -ENOMEM;
	tar->sink = (struct sink){ archive_take, archive_close };
	tar->copy = copy;
	tar->job = (struct layer_job)LAYER_JOB_INIT;
	tar->stream = start(&tar->job, false, copy->target.stream, error);
	if (tar->stream < 0) {
		layer_job_fini_auto(&tar->job);
		return tar->stream;
	}
	*sink = &TAKE(tar)->sink;
	return 0;
}
