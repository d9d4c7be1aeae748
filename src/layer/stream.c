#include "layer/stream.h"

#include "base/auto.h"
#include "base/io.h"

#define CHUNK_SIZE (128 * KIB)
#define FIRST_NAMES_MAX (256 * MIB)

/* Not every program that unpacks a layer knows of holes, so a few are filled in. */
#define HOLES_FILLED (64 * KIB)

struct first_name {
	struct hash_link link;
	uint64_t id;
	char path[];
};

static void flush(struct stream *stream, size_t at_least)
{
	if (stream->out.failed)
		stream->failure = -ENOMEM;
	if (stream->out.size < at_least)
		return;
	stream->failure =
		stream->failure ?: io_write_all(stream->fd, stream->out.data, stream->out.size);
	buffer_clear(&stream->out);
}

static void add_record(struct stream *stream, const struct change *change)
{
	change_pack(&stream->out, change);
	flush(stream, CHUNK_SIZE);
}

void stream_add_deletion(struct stream *stream, const char *path, struct change_base base)
{
	add_record(stream, &(struct change){ CHANGE_DELETED, path, .base = base });
}

void stream_add_omission(struct stream *stream, const char *path, const char *reason)
{
	add_record(stream, &(struct change){ CHANGE_OMITTED, path, .target = reason });
}

static const char *find_first_name(const struct stream *stream, uint64_t id)
{
	hash_for_each_match(struct first_name, name, &stream->first_names, link, hash_number(id))
		if (name->id == id)
			return name->path;
	return NULL;
}

/* Short of memory, the next name gets a copy of its own. */
static void keep_first_name(struct stream *stream, uint64_t id, const char *path)
{
	size_t length = strlen(path) + 1;
	struct first_name *name =
		stream->names_size < FIRST_NAMES_MAX ? calloc(1, sizeof(*name) + length) : NULL;

	if (!name)
		return;
	name->id = id;
	memcpy(name->path, path, length);
	hash_add(&stream->first_names, &name->link, hash_number(id));
	stream->names_size += sizeof(*name) + length;
}

/* Leaves `extents` empty for a file that is to be written whole. */
static int list_extents(const struct span *data, struct buffer *extents)
{
	struct change_extent extent = { 0 };
	uint64_t used = 0;

	if (data->size <= HOLES_FILLED)
		return 0;
	while (span_find_data(data, extent.offset + extent.size, &extent)) {
		buffer_add(extents, &extent, sizeof(extent));
		used += extent.size;
	}
	if (used == 0)
		buffer_add(extents, &(struct change_extent){ data->size, 0 }, sizeof(extent));
	if (data->size - used <= used + HOLES_FILLED)
		buffer_clear(extents);
	return extents->failed ? -EFBIG : 0;
}

/* The size has been promised, so it goes on after a read that fails. */
static int add_extent(struct stream *stream, const struct span *data, struct change_extent extent)
{
	int result = 0;

	for (uint64_t done = 0; done < extent.size && !stream->failure; done += CHUNK_SIZE) {
		size_t size = MIN(extent.size - done, CHUNK_SIZE);
		void *room = buffer_reserve(&stream->out, size);

		if (room) {
			result = span_read(data, extent.offset + done, room, size) ?: result;
			buffer_commit(&stream->out, size);
		}
		flush(stream, CHUNK_SIZE);
	}
	return result;
}

static int add_contents(struct stream *stream, const struct span *data, struct reader extents)
{
	struct change_extent extent = { 0, data->size };
	int result = extents.left ? 0 : add_extent(stream, data, extent);

	while (reader_copy(&extents, &extent, sizeof(extent)))
		result = add_extent(stream, data, extent) ?: result;
	return result;
}

static void describe(struct change *change, const struct inode_record *record)
{
	const struct stored_inode *inode = &record->fixed;

	change->mode = inode->mode;
	change->uid = inode->uid;
	change->gid = inode->gid;
	change->rdev = inode->rdev;
	change->mtime = inode->mtime.seconds;
	change->mtime_ns = inode->mtime.ns;
	change->xattrs = reader_of(record->xattrs.data, record->xattrs.size);
}

static int add_file(struct stream *stream, struct change change, uint64_t id,
		    struct inode_record *record)
{
	AUTO(buffer_fini) struct buffer extents = { .limit = CHANGE_RECORD_MAX / 2 };
	AUTO(span_close) struct span data = SPAN_INIT;
	AUTO(free) char *target = strndup(record->target.data ?: "", record->target.size);
	int result = target ? 0 : -ENOMEM;

	/* Every name of a file has its time, which may be the blob's. */
	if (result == 0 && stream->contents && S_ISREG(record->fixed.mode))
		result = source_open_data(stream->source, id, &record->fixed, &data);
	if (change.same_as)
		data.size = 0;
	else
		result = result
				 ?: data.size ? source_check_data(&record->fixed, &data)
							?: list_extents(&data, &extents)
					      : 0;
	if (result < 0)
		return result;
	describe(&change, record);
	change.target = target;
	change.size = data.size;
	change.extents = reader_of(extents.data, extents.size);
	add_record(stream, &change);
	return add_contents(stream, &data, change.extents);
}

static const char *explain(int failure)
{
	if (failure == -EBADMSG)
		return "its data is damaged or missing";
	return failure == -EFBIG ? "it has too many holes" : strerror(-failure);
}

void stream_add_file(struct stream *stream, struct change change, uint64_t id,
		     struct inode_record *record)
{
	bool has_others =
		!S_ISDIR(record->fixed.mode) && MAX(record->fixed.nlink, record->fixed.names) > 1;

	change.same_as = has_others ? find_first_name(stream, id) : NULL;

	int result = add_file(stream, change, id, record);

	if (result == 0 && has_others && !change.same_as)
		keep_first_name(stream, id, change.path);
	else if (result == -ENOENT && change.kind == CHANGE_MODIFIED)
		stream_add_omission(stream, change.path, "it was replaced while it was being read");
	else if (result < 0 && result != -ENOENT)
		stream_add_omission(stream, change.path, explain(result));
}

int stream_finish(struct stream *stream)
{
	change_pack(&stream->out, &(struct change){ .kind = CHANGE_END });
	flush(stream, 0);
	hash_for_each(struct first_name, name, &stream->first_names, link)
		free(name);
	hash_fini(&stream->first_names);
	buffer_fini(&stream->out);
	return stream->failure;
}
