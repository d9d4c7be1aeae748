#include "protocol/changes.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

/* In a record's kind: it has a base and extents. Those of an earlier Picket's sentry never do. */
#define KIND_EXTENDED (1U << 31)
#define SKIP_SIZE (16 * KIB)

void change_pack(struct buffer *out, const struct change *change)
{
	size_t start = out->size;

	buffer_pack_u32(out, 0);
	buffer_pack_u32(out, change->kind | KIND_EXTENDED);
	buffer_pack_string(out, change->path);
	buffer_pack_string(out, change->target);
	buffer_pack_string(out, change->same_as);
	buffer_pack_u32(out, change->mode);
	buffer_pack_u32(out, change->uid);
	buffer_pack_u32(out, change->gid);
	buffer_pack_u64(out, change->rdev);
	buffer_pack_u64(out, change->mtime);
	buffer_pack_u32(out, change->mtime_ns);
	buffer_pack_u64(out, change->size);
	buffer_add(out, &change->base, sizeof(change->base));
	buffer_pack_blob(out, change->extents.next, change->extents.left);
	if (change->xattrs.left > 0)
		buffer_add(out, change->xattrs.next, change->xattrs.left);
	if (out->failed)
		return;

	uint32_t length = out->size - start - sizeof(length);
	memcpy(out->data + start, &length, sizeof(length));
}

static bool is_plain_path(const char *path)
{
	if (strlen(path) >= CHANGE_PATH_MAX)
		return false;
	for (;; path++) {
		size_t length = strcspn(path, "/");

		if (length <= 2 && strspn(path, ".") == length)
			return false;
		path += length;
		if (!*path)
			return true;
	}
}

static bool are_whole_xattrs(struct reader xattrs)
{
	size_t size;

	while (xattrs.left > 0 && !xattrs.failed) {
		reader_string(&xattrs);
		reader_blob(&xattrs, &size);
	}
	return !xattrs.failed;
}

static bool are_in_order(struct reader extents, uint64_t size)
{
	struct change_extent extent;

	for (uint64_t end = 0; extents.left > 0; end = extent.offset + extent.size)
		if (!reader_copy(&extents, &extent, sizeof(extent)) || extent.offset < end ||
		    extent.offset > size || extent.size > size - extent.offset)
			return false;
	return true;
}

bool change_unpack(struct reader record, struct change *change)
{
	uint32_t kind = reader_u32(&record);

	change->path = reader_string(&record);
	change->target = reader_string(&record);
	change->same_as = reader_string(&record);
	change->mode = reader_u32(&record);
	change->uid = reader_u32(&record);
	change->gid = reader_u32(&record);
	change->rdev = reader_u64(&record);
	change->mtime = (int64_t)reader_u64(&record);
	change->mtime_ns = reader_u32(&record);
	change->size = reader_u64(&record);
	change->base = (struct change_base){ 0 };
	change->extents = reader_of(NULL, 0);
	if (kind & KIND_EXTENDED) {
		reader_copy(&record, &change->base, sizeof(change->base));
		change->extents = reader_slice(&record, reader_u32(&record));
		kind &= ~KIND_EXTENDED;
	}
	change->xattrs = record;
	if (record.failed || kind > CHANGE_OMITTED)
		return false;

	change->kind = kind;
	bool has_contents = (kind == CHANGE_ADDED || kind == CHANGE_MODIFIED) &&
			    S_ISREG(change->mode) && !change->same_as[0];
	bool needs_no_path = kind == CHANGE_END || (kind == CHANGE_OMITTED && !change->path[0]);

	return (needs_no_path || is_plain_path(change->path)) &&
	       (!change->same_as[0] || is_plain_path(change->same_as)) &&
	       change->mtime_ns < NS_PER_SECOND && change->size <= (has_contents ? INT64_MAX : 0) &&
	       are_whole_xattrs(change->xattrs) && are_in_order(change->extents, change->size);
}

static int read_exactly(int fd, void *bytes, size_t size, struct error *error)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = read(fd, (char *)bytes + done, size - done);

		if (count == 0)
			return error_set(error, -EPIPE, "the list of changes was cut short");
		if (count < 0 && errno != EINTR)
			return error_errno(error, "reading the list of changes");
		done += MAX(count, 0);
	}
	return 0;
}

int change_read(int fd, struct buffer *storage, struct change *change, struct error *error)
{
	uint32_t length;

	int result = read_exactly(fd, &length, sizeof(length), error);
	if (result < 0)
		return result;
	buffer_clear(storage);

	void *record = length <= CHANGE_RECORD_MAX ? buffer_reserve(storage, length) : NULL;
	result = record ? read_exactly(fd, record, length, error) : 0;
	if (result == 0 && (!record || !change_unpack(reader_of(record, length), change)))
		return error_set(error, -EPROTO, "the list of changes is malformed");
	return result;
}

struct change_data change_data_of(int stream, const struct change *change)
{
	return (struct change_data){ stream,
				     { 0, change->extents.left ? 0 : change->size },
				     change->extents };
}

ssize_t change_data_read(struct change_data *data, void *bytes, size_t capacity, uint64_t *offset,
			 struct error *error)
{
	while (data->rest.size == 0 && data->extents.left > 0)
		reader_copy(&data->extents, &data->rest, sizeof(data->rest));

	size_t count = MIN(data->rest.size, capacity);
	int result = read_exactly(data->stream, bytes, count, error);

	*offset = data->rest.offset;
	data->rest.offset += count;
	data->rest.size -= count;
	return result ?: (ssize_t)count;
}

int change_data_skip(struct change_data *data, struct error *error)
{
	char unwanted[SKIP_SIZE];
	uint64_t offset;
	ssize_t count;

	do
		count = change_data_read(data, unwanted, sizeof(unwanted), &offset, error);
	while (count > 0);
	return (int)count;
}
