#include "layer/untar.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"
#include "protocol/changes.h"

#define CHUNK_SIZE (128 * KIB)

DEFINE_AUTO(struct archive *, archive_read_free)

static int failure(struct archive *archive, struct error *error)
{
	return error_set(error, -EBADMSG, "the tar stream: %s",
			 archive_error_string(archive) ?: "it is cut short");
}

/* Leaves out dots and spare slashes. Returns false for a name that has "..". */
static bool add_plain(struct buffer *out, const char *name)
{
	for (size_t length; *(name += strspn(name, "/")); name += length) {
		length = strcspn(name, "/");
		if (length == strlen("..") && strncmp(name, "..", length) == 0)
			return false;
		if (length > 1 || *name != '.')
			buffer_printf(out, "%s%.*s", out->size ? "/" : "", (int)length, name);
	}
	return true;
}

static int send_record(int stream, const struct change *change)
{
	AUTO(buffer_fini) struct buffer record = { 0 };

	change_pack(&record, change);
	return record.failed ? -ENOMEM : io_write_all(stream, record.data, record.size);
}

static int send_data(struct archive *archive, int stream, uint64_t size, struct error *error)
{
	static char chunk[CHUNK_SIZE];
	int result = 0;

	while (size && result == 0) {
		la_ssize_t count = archive_read_data(archive, chunk, MIN(size, sizeof(chunk)));

		if (count <= 0)
			return failure(archive, error);
		size -= count;
		result = io_write_all(stream, chunk, count);
	}
	return result;
}

static int send_entry(struct archive *archive, struct archive_entry *entry, int stream,
		      struct error *error)
{
	AUTO(buffer_fini) struct buffer path = { 0 };
	AUTO(buffer_fini) struct buffer same_as = { 0 };
	const char *name = archive_entry_pathname(entry) ?: "";

	if (!add_plain(&path, name) || !add_plain(&same_as, archive_entry_hardlink(entry) ?: "")) {
		buffer_clear(&path);
		buffer_printf(&path, "%s leads outside the target", name);
		return send_record(stream,
				   &(struct change){ CHANGE_OMITTED, .path = "",
						     .target = path.data ?: "", .same_as = "" });
	}
	if (!path.size)
		return 0;

	bool has_data = archive_entry_filetype(entry) == AE_IFREG && !same_as.size;
	struct change change = { CHANGE_ADDED,
				 .path = path.data,
				 .target = archive_entry_symlink(entry) ?: "",
				 .same_as = same_as.data ?: "",
				 .mode = archive_entry_mode(entry),
				 .mtime = archive_entry_mtime(entry),
				 .mtime_ns = archive_entry_mtime_nsec(entry),
				 .size = has_data ? archive_entry_size(entry) : 0 };
	return send_record(stream, &change) ?: send_data(archive, stream, change.size, error);
}

int untar_write(int tar, int stream, struct error *error)
{
	AUTO(archive_read_free) struct archive *archive = archive_read_new();
	struct archive_entry *entry;
	int status, result = 0;

	if (!archive)
		return -ENOMEM;
	archive_read_support_format_tar(archive);
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_zstd(archive);
	if (archive_read_open_fd(archive, tar, CHUNK_SIZE) != ARCHIVE_OK)
		return failure(archive, error);
	while (result == 0 && (status = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF)
		result = status == ARCHIVE_OK || status == ARCHIVE_WARN
				 ? send_entry(archive, entry, stream, error)
				 : failure(archive, error);
	return result
		       ?: send_record(stream, &(struct change){ CHANGE_END, .path = "",
								.target = "", .same_as = "" });
}
