#include "layer/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"
#include "base/visible.h"
#include "layer/client.h"
#include "protocol/changes.h"

#define WHITEOUT_PREFIX ".wh."
#define XATTR_KEYWORD "SCHILY.xattr."
#define COPY_CHUNK_SIZE (128 * KIB)

/* libarchive wants to be handed a hole's zeroes, although it reads none of them. */
#define ZEROES_SIZE GIB
#define FILE_SIZE_MAX (MIB * GIB)

struct tar {
	struct archive *archive;
	int file;
	struct buffer pending; /* what the archive has put out, and the file has yet to get */
	const void *zeroes;
	bool is_layer, is_incomplete;
};

DEFINE_AUTO(struct archive_entry *, archive_entry_free)

static int archive_failure(struct archive *archive, struct error *error)
{
	return error_set(error, -EIO, "writing the layer: %s",
			 archive_error_string(archive) ?: "unknown error");
}

static la_ssize_t take_output(struct archive *archive, void *pending, const void *bytes,
			      size_t size)
{
	buffer_add(pending, bytes, size);
	if (!((struct buffer *)pending)->failed)
		return (la_ssize_t)size;
	archive_set_error(archive, ENOMEM, "out of memory");
	return -1;
}

static int flush(struct tar *tar, size_t at_least, struct error *error)
{
	if (tar->pending.size < at_least)
		return 0;

	int result = io_write_all(tar->file, tar->pending.data, tar->pending.size);

	buffer_clear(&tar->pending);
	return result < 0 ? error_wrap(error, result, "writing the layer") : 0;
}

static bool has_whiteout_name(const char *path)
{
	return strncmp(path, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)) == 0 ||
	       strstr(path, "/" WHITEOUT_PREFIX);
}

/* Returns NULL if a layer can hold the change. */
static const char *why_left_out(const struct tar *tar, const struct change *change)
{
	if (change->kind == CHANGE_OMITTED)
		return change->target[0] ? change->target
					 : "it is mostly holes, and larger than --disk";
	if (tar->is_layer && has_whiteout_name(change->path))
		return "in a layer, that name would delete another file";
	if (tar->is_layer && has_whiteout_name(change->same_as))
		return "it is a hard link to a file that is left out";
	if (change->size > FILE_SIZE_MAX)
		return "it is larger than a pebibyte";
	return NULL;
}

static int leave_out(struct tar *tar, const char *path, const char *reason)
{
	AUTO(buffer_fini) struct buffer words = { 0 };

	buffer_add_text(&words, *path ? "/" : "some changes");
	visible_add_text(&words, path);
	buffer_add_text(&words, ": ");
	visible_add_text(&words, reason);
	fprintf(stderr, "it leaves out %s.\n", words.data ?: "a file");
	tar->is_incomplete = true;
	return 0;
}

static void describe_whiteout(struct archive_entry *entry, const char *path)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	const char *slash = strrchr(path, '/');
	const char *last = slash ? slash + 1 : path;

	buffer_printf(&name, "%.*s" WHITEOUT_PREFIX "%s", (int)(last - path), path, last);
	archive_entry_copy_pathname(entry, name.failed ? NULL : name.data);
	archive_entry_set_mode(entry, S_IFREG | S_IRUSR | S_IWUSR);
	archive_entry_set_size(entry, 0);
}

static void describe_file(struct archive_entry *entry, const struct change *change)
{
	archive_entry_copy_pathname(entry, change->path);
	archive_entry_set_mode(entry, change->mode);
	archive_entry_set_uid(entry, change->uid);
	archive_entry_set_gid(entry, change->gid);
	archive_entry_set_rdev(entry, change->rdev);
	archive_entry_set_mtime(entry, change->mtime, change->mtime_ns);
	archive_entry_set_size(entry, (la_int64_t)change->size);
	if (change->same_as[0])
		archive_entry_copy_hardlink(entry, change->same_as);
	else if (S_ISLNK(change->mode))
		archive_entry_copy_symlink(entry, change->target);

	for (struct reader extents = change->extents; extents.left > 0;) {
		struct change_extent extent;

		reader_copy(&extents, &extent, sizeof(extent));
		archive_entry_sparse_add_entry(entry, (la_int64_t)extent.offset,
					       (la_int64_t)extent.size);
	}
}

/* As GNU tar writes it. Other readers take the name as it stands, so no more is escaped than must
 * be. */
static void spell_xattr_name(struct buffer *out, const char *name)
{
	for (; *name; name++) {
		if (*name == '=' || strncmp(name, "%25", 3) == 0 || strncmp(name, "%3D", 3) == 0)
			buffer_printf(out, "%%%02X", *name);
		else
			buffer_add(out, name, 1);
	}
}

/* libarchive escapes spaces and all but ASCII in an attribute's name, and no reader undoes that. So
 * it is given random letters of the same length, which restore_xattr_names() then replaces. Appends
 * the two keywords of each attribute to `keywords`. */
static int describe_xattrs(struct archive_entry *entry, struct reader xattrs,
			   struct buffer *keywords)
{
	while (xattrs.left > 0) {
		AUTO(buffer_fini) struct buffer keyword = { 0 };
		size_t size;

		buffer_add_text(&keyword, XATTR_KEYWORD);
		spell_xattr_name(&keyword, reader_string(&xattrs));
		if (keyword.failed)
			return -ENOMEM;
		buffer_pack_string(keywords, keyword.data);

		const void *value = reader_blob(&xattrs, &size);
		char *name = keyword.data + strlen(XATTR_KEYWORD);
		size_t length = strlen(name);

		if (getrandom(name, length, 0) < 0)
			return -errno;
		for (size_t i = 0; i < length; i++)
			name[i] = (char)('a' + (unsigned char)name[i] % ('z' - 'a' + 1));
		buffer_pack_string(keywords, keyword.data);
		archive_entry_xattr_add_entry(entry, name, value, size);
	}
	return keywords->failed ? -ENOMEM : 0;
}

static void restore_xattr_names(char *header, size_t size, struct reader keywords)
{
	while (keywords.left > 0) {
		const char *real = reader_string(&keywords);
		const char *given = reader_string(&keywords);
		size_t length = strlen(given);
		char *found = memmem(header, size, given, length);

		if (found)
			memcpy(found, real, length);
	}
}

static int write_data(struct tar *tar, const void *bytes, size_t size, struct error *error)
{
	if (archive_write_data(tar->archive, bytes, size) != (la_ssize_t)size)
		return archive_failure(tar->archive, error);
	return flush(tar, COPY_CHUNK_SIZE, error);
}

static int write_hole(struct tar *tar, uint64_t size, struct error *error)
{
	int result = 0;

	for (; result == 0 && size > 0; size -= MIN(size, ZEROES_SIZE))
		result = write_data(tar, tar->zeroes, MIN(size, ZEROES_SIZE), error);
	return result;
}

static int copy_contents(struct tar *tar, struct change_data *data, uint64_t size,
			 struct error *error)
{
	static char chunk[COPY_CHUNK_SIZE];

	for (uint64_t done = 0, offset;;) {
		ssize_t count = change_data_read(data, chunk, sizeof(chunk), &offset, error);

		if (count <= 0)
			return (int)count ?: write_hole(tar, size - done, error);

		int result = write_hole(tar, offset - done, error)
				     ?: write_data(tar, chunk, count, error);
		if (result < 0)
			return result;
		done = offset + count;
	}
}

static int write_entry(struct tar *tar, const struct change *change, struct change_data *data,
		       struct error *error)
{
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
	AUTO(buffer_fini) struct buffer keywords = { 0 };
	int result = entry ? 0 : -ENOMEM;

	if (entry && (change->kind == CHANGE_DELETED || S_ISSOCK(change->mode))) {
		describe_whiteout(entry, change->path);
	} else if (entry) {
		describe_file(entry, change);
		result = describe_xattrs(entry, change->xattrs, &keywords);
	}
	if (result < 0)
		return error_wrap(error, result, "writing the layer");

	/* A warning says that a name is not UTF-8, and has been stored as the bytes that it is. */
	size_t start = tar->pending.size;
	int status = archive_write_header(tar->archive, entry);

	if (status == ARCHIVE_FATAL)
		return archive_failure(tar->archive, error);
	if (status < ARCHIVE_WARN)
		return leave_out(tar, change->path,
				 archive_error_string(tar->archive) ?: "tar cannot hold it");
	restore_xattr_names(tar->pending.data + start, tar->pending.size - start,
			    reader_of(keywords.data, keywords.size));
	return copy_contents(tar, data, change->size, error) ?: flush(tar, COPY_CHUNK_SIZE, error);
}

static int write_change(struct tar *tar, int stream, const struct change *change,
			struct error *error)
{
	struct change_data data = change_data_of(stream, change);
	const char *reason = why_left_out(tar, change);

	/* A socket is of no use without its process, but it still hides what it replaced. */
	if (change->kind == CHANGE_ADDED && S_ISSOCK(change->mode))
		return 0;

	int result = reason ? leave_out(tar, change->path, reason)
			    : write_entry(tar, change, &data, error);

	return result ?: change_data_skip(&data, error);
}

/* After a failure the file gets no more, so it is never ended as if it were whole. */
static int write_changes(struct tar *tar, int stream, struct error *error)
{
	AUTO(buffer_fini) struct buffer storage = { 0 };
	struct change change;
	int result;

	if (archive_write_set_format_pax(tar->archive) != ARCHIVE_OK ||
	    archive_write_set_options(tar->archive, "xattrheader=SCHILY") != ARCHIVE_OK ||
	    archive_write_set_bytes_per_block(tar->archive, 0) != ARCHIVE_OK ||
	    archive_write_open(tar->archive, &tar->pending, NULL, take_output, NULL) != ARCHIVE_OK)
		return archive_failure(tar->archive, error);

	do
		result = change_read(stream, &storage, &change, error);
	while (result == 0 && change.kind != CHANGE_END &&
	       (result = write_change(tar, stream, &change, error)) == 0);
	if (result < 0)
		archive_write_fail(tar->archive);
	if (archive_write_close(tar->archive) != ARCHIVE_OK && result == 0)
		return archive_failure(tar->archive, error);
	return result ?: flush(tar, 0, error);
}

int layer_write(int stream, int file, bool is_layer, struct error *error)
{
	void *zeroes = mmap(NULL, ZEROES_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (zeroes == MAP_FAILED)
		return error_errno(error, "writing the layer");

	struct tar tar = {
		.archive = archive_write_new(), .file = file, .zeroes = zeroes, .is_layer = is_layer
	};
	int result = tar.archive ? write_changes(&tar, stream, error)
				 : error_wrap(error, -ENOMEM, "writing the layer");

	archive_write_free(tar.archive);
	buffer_fini(&tar.pending);
	munmap(zeroes, ZEROES_SIZE);
	return result ?: tar.is_incomplete ? LAYER_INCOMPLETE : 0;
}
