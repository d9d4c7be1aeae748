/* The bytes of a snapshot's `state`, in the host's byte order:
 *
 *	"picket-state", and the format's number in 32 bits
 *	records:  32 bits of tag, 32 bits of size, and that many bytes
 *
 * A tag is the low half of the FNV-1a hash of a field's name. A record of size 0 marks an addition.
 * The contents of a file, a buffer or a string follow the record that gives their size, bare. */
#include "kernel/snapshot_stream.h"

#include "base/io.h"
#include "kernel/snapshot_format1.h"

#include <errno.h>
#include <string.h>

#define MAGIC "picket-state"
#define FORMAT 2
#define FLUSH_SIZE MIB
#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

struct record_header {
	uint32_t tag, size;
};

uint64_t snapshot_hash(const void *bytes, size_t size)
{
	uint64_t hash = FNV_BASIS;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * FNV_PRIME;
	return hash;
}

void snapshot_flush(struct snapshot *snapshot)
{
	const struct buffer *out = &snapshot->out;
	int result = out->failed ? -ENOMEM : io_write_all(snapshot->state_fd, out->data, out->size);

	if (result < 0)
		snapshot_fail(snapshot, result, "writing its state: %s", strerror(-result));
	buffer_clear(&snapshot->out);
}

void snapshot_bytes(struct snapshot *snapshot, void *bytes, size_t size)
{
	if (snapshot->loading) {
		snapshot_check(snapshot, reader_copy(&snapshot->in, bytes, size),
			       "it ends too soon");
	} else if (!snapshot_has_failed(snapshot)) {
		buffer_add(&snapshot->out, bytes, size);
		if (snapshot->out.size >= FLUSH_SIZE)
			snapshot_flush(snapshot);
	}
}

/* Takes these bytes from a snapshot that is being loaded, if they come next. */
static bool take_if_next(struct snapshot *snapshot, const void *bytes, size_t size)
{
	struct reader ahead = snapshot->in;
	const void *next = reader_take(&ahead, size);

	if (!next || memcmp(next, bytes, size) != 0)
		return false;
	snapshot->in = ahead;
	return true;
}

void snapshot_begin(struct snapshot *snapshot)
{
	char magic[] = MAGIC;
	uint32_t format = FORMAT;

	if (!snapshot->loading) {
		snapshot_bytes(snapshot, magic, strlen(magic));
	} else if (!take_if_next(snapshot, magic, strlen(magic))) {
		snapshot->is_format1 = true;
		return;
	}
	snapshot_bytes(snapshot, &format, sizeof(format));
	if (format != FORMAT)
		snapshot_fail(snapshot, -EINVAL, "its state has format %u: it needs a later Picket",
			      format);
}

static struct record_header header_of(const char *name, size_t size)
{
	return (struct record_header){ (uint32_t)snapshot_hash(name, strlen(name)), size };
}

bool snapshot_has(struct snapshot *snapshot, const char *addition)
{
	struct record_header mark = header_of(addition, 0);

	if (snapshot->loading)
		return !snapshot->is_format1 && take_if_next(snapshot, &mark, sizeof(mark));
	snapshot_bytes(snapshot, &mark, sizeof(mark));
	return true;
}

void snapshot_field(struct snapshot *snapshot, const char *name, void *bytes, size_t size)
{
	const struct record_header due = header_of(name, size);
	struct record_header header = due;

	if (snapshot->is_format1)
		header.size = format1_field_size(name, size);
	else
		snapshot_bytes(snapshot, &header, sizeof(header));
	if (header.tag != due.tag || header.size > size)
		snapshot_fail(snapshot, -EINVAL, "damaged, or from a later Picket: at the field %s",
			      name);
	if (snapshot->loading)
		memset(bytes, 0, size);
	snapshot_bytes(snapshot, bytes, MIN(header.size, size));
}
