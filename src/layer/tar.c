#include "layer/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"
#include "base/visible.h"
#include "protocol/changes.h"

#define WHITEOUT_PREFIX ".wh."
#define COPY_CHUNK_SIZE (128 * KIB)

DEFINE_AUTO(struct archive *, archive_write_free)
DEFINE_AUTO(struct archive_entry *, archive_entry_free)

static int archive_failure(struct archive *archive, struct error *error)
{
	int code = archive_errno(archive);
	const char *cause = code > 0 ? strerror(code) : archive_error_string(archive);

	return error_set(error, -EIO, "writing the layer: %s", cause ? cause : "unknown error");
}

/* Returns NULL if a layer can hold the change. */
static const char *why_left_out(const struct change *change)
{
	if (strncmp(change->path, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)) == 0 ||
	    strstr(change->path, "/" WHITEOUT_PREFIX))
		return "in a layer, that name would delete another file";
	if (change->kind == CHANGE_OMITTED)
		return "it is mostly holes, and larger than --disk";
	return NULL;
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

	for (struct reader xattrs = change->xattrs; xattrs.left > 0;) {
		const char *name = reader_string(&xattrs);
		size_t size;
		const void *value = reader_blob(&xattrs, &size);

		archive_entry_xattr_add_entry(entry, name, value, size);
	}
}

/* With `archive` NULL, passes over the contents. */
static int copy_contents(int stream, struct archive *archive, uint64_t size, struct error *error)
{
	static char chunk[COPY_CHUNK_SIZE];

	while (size > 0) {
		size_t length = MIN(size, sizeof(chunk));

		int result = change_read_bytes(stream, chunk, length, error);
		if (result < 0)
			return result;
		if (archive && archive_write_data(archive, chunk, length) != (la_ssize_t)length)
			return archive_failure(archive, error);
		size -= length;
	}
	return 0;
}

static int write_change(int stream, struct archive *archive, const struct change *change,
			struct error *error)
{
	const char *reason = why_left_out(change);

	if (reason) {
		AUTO(buffer_fini) struct buffer path = { 0 };

		visible_add_text(&path, change->path);
		fprintf(stderr, "picket: the layer leaves out /%s: %s\n",
			path.data ? path.data : "", reason);
		return copy_contents(stream, NULL, change->size, error);
	}

	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
	if (!entry)
		return error_wrap(error, -ENOMEM, "writing the layer");
	/* A socket is of no use without its process, but it still hides what it replaced. */
	if (change->kind == CHANGE_ADDED && S_ISSOCK(change->mode))
		return 0;
	if (change->kind == CHANGE_DELETED || S_ISSOCK(change->mode))
		describe_whiteout(entry, change->path);
	else
		describe_file(entry, change);

	/* A warning says that a name is not UTF-8, and has been stored as the bytes that it is. */
	if (archive_write_header(archive, entry) < ARCHIVE_WARN)
		return archive_failure(archive, error);
	return copy_contents(stream, archive, change->size, error);
}

/* `file` is -1 once the archive has been given up. */
static la_ssize_t write_block(struct archive *archive, void *file, const void *bytes, size_t size)
{
	int result = io_write_all(*(int *)file, bytes, size);

	if (result < 0)
		archive_set_error(archive, -result, "cannot write");
	return result < 0 ? -1 : (la_ssize_t)size;
}

int layer_write(int stream, int file, struct error *error)
{
	AUTO(archive_write_free) struct archive *archive = archive_write_new();
	AUTO(buffer_fini) struct buffer storage = { 0 };
	struct change change;
	int result;

	if (!archive)
		return error_wrap(error, -ENOMEM, "writing the layer");
	if (archive_write_set_format_pax(archive) != ARCHIVE_OK ||
	    archive_write_set_options(archive, "xattrheader=SCHILY") != ARCHIVE_OK ||
	    archive_write_open(archive, &file, NULL, write_block, NULL) != ARCHIVE_OK)
		return archive_failure(archive, error);

	while ((result = change_read(stream, &storage, &change, error)) == 0 &&
	       change.kind != CHANGE_END) {
		result = write_change(stream, archive, &change, error);
		if (result < 0)
			break;
	}
	if (result < 0) {
		/* It must not be padded and ended as if it were whole. */
		file = -1;
		archive_write_fail(archive);
		archive_write_close(archive);
		return result;
	}
	return archive_write_close(archive) == ARCHIVE_OK ? 0 : archive_failure(archive, error);
}
