#include "unpack/source.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/io.h"

#define MEMBERS_MAX 100000
#define LINKS_MAX 8

struct member {
	struct list link;
	char *name;
	char *same_as; /* for a link: `docker save` stores a layer that is repeated only once */
	struct blob_range blob;
};

struct archive *expander_new(void)
{
	struct archive *reader = archive_read_new();

	if (!reader)
		return NULL;
	archive_read_support_filter_gzip(reader);
	archive_read_support_filter_zstd(reader);
	archive_read_support_filter_bzip2(reader);
	archive_read_support_filter_xz(reader);
	archive_read_support_format_raw(reader);
	archive_read_support_format_empty(reader);
	return reader;
}

struct archive *tar_reader_new(void)
{
	struct archive *reader = archive_read_new();

	if (!reader)
		return NULL;
	archive_read_support_format_tar(reader);
	archive_read_support_format_empty(reader);
	return reader;
}

int tar_reader_failure(struct archive *reader, struct error *error)
{
	return error_set(error, -EBADMSG, "it is damaged, or no tar archive: %s",
			 archive_error_string(reader) ?: "it ends early");
}

/* In the C locale, libarchive warns of a name that is not ASCII, and gives its bytes unchanged. In
 * any other it would normalize them. */
int tar_reader_next(struct archive *reader, struct archive_entry **entry, struct error *error)
{
	int status = archive_read_next_header(reader, entry);

	if (status == ARCHIVE_EOF)
		return 0;
	if (status != ARCHIVE_OK && (status != ARCHIVE_WARN || !archive_entry_pathname(*entry)))
		return tar_reader_failure(reader, error);
	return 1;
}

/* Returns `path` as seen from the folder of `beside`, with no "." or "..", to be freed. */
static char *name_resolve(const char *beside, const char *path)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	const char *slash = strrchr(beside, '/');

	buffer_printf(&name, "%.*s", slash ? (int)(slash - beside) : 0, beside);
	for (size_t length; *path && !name.failed; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length == 2 && strncmp(path, "..", length) == 0) {
			name.size = (strrchr(name.data, '/') ?: name.data) - name.data;
			name.data[name.size] = '\0';
		} else if (length > 1 || (length == 1 && *path != '.')) {
			buffer_printf(&name, "%s%.*s", name.size ? "/" : "", (int)length, path);
		}
	}
	return name.failed ? NULL : TAKE(name.data);
}

static int member_add(struct image_source *source, struct archive_entry *entry, uint64_t offset)
{
	struct member *member = calloc(1, sizeof(*member));
	const char *symbolic = archive_entry_symlink(entry);
	const char *target = symbolic ?: archive_entry_hardlink(entry);

	if (!member)
		return -ENOMEM;
	list_prepend(&source->members, &member->link);
	member->blob = (struct blob_range){ source->fd, offset, archive_entry_size(entry) };
	member->name = name_resolve("", archive_entry_pathname(entry) ?: "");
	if (member->name && target)
		member->same_as = name_resolve(symbolic ? member->name : "", target);
	return member->name && (!target || member->same_as) ? 0 : -ENOMEM;
}

static int expand(struct image_source *source, int spool, uint64_t limit, struct error *error)
{
	static char chunk[BLOB_CHUNK];
	AUTO(archive_read_free) struct archive *expander = expander_new();
	bool can_seek = lseek(source->fd, 0, SEEK_CUR) == 0;
	struct archive_entry *entry;

	if (!expander)
		return -ENOMEM;
	if (archive_read_open_fd(expander, source->fd, BLOB_CHUNK) != ARCHIVE_OK)
		return tar_reader_failure(expander, error);
	if (can_seek && archive_filter_code(expander, 0) == ARCHIVE_FILTER_NONE)
		return 0;
	source->fd = spool;

	int result = tar_reader_next(expander, &entry, error);
	if (result <= 0)
		return result;
	for (ssize_t size; (size = archive_read_data(expander, chunk, sizeof(chunk))) != 0;
	     limit -= size) {
		if (size < 0)
			return tar_reader_failure(expander, error);
		if ((uint64_t)size > limit)
			return -EFBIG;
		result = io_write_all(spool, chunk, size);
		if (result < 0)
			return error_wrap(error, result, "cannot expand the archive");
	}
	return 0;
}

int image_source_index(struct image_source *source, int spool, uint64_t limit, struct error *error)
{
	AUTO(archive_read_free) struct archive *reader = tar_reader_new();
	struct archive_entry *entry;
	int result = reader ? expand(source, spool, limit, error) : -ENOMEM;

	list_init(&source->members);
	if (result < 0)
		return result;
	if (lseek(source->fd, 0, SEEK_SET) < 0)
		return -errno;
	if (archive_read_open_fd(reader, source->fd, PAGE_SIZE) != ARCHIVE_OK)
		return tar_reader_failure(reader, error);
	for (size_t count = 0; (result = tar_reader_next(reader, &entry, error)) > 0; count++) {
		if (count == MEMBERS_MAX)
			return error_set(error, -E2BIG, "the archive has more than %d files",
					 MEMBERS_MAX);
		result = member_add(source, entry, archive_filter_bytes(reader, 0));
		if (result < 0)
			break;
	}
	return result;
}

static const struct member *member_find(const struct image_source *source, const char *name)
{
	list_for_each(struct member, member, &source->members, link)
		if (strcmp(member->name, name) == 0)
			return member;
	return NULL;
}

static int find_in_archive(const struct image_source *source, const char *name,
			   struct blob_range *blob)
{
	const struct member *member = member_find(source, name);

	for (int links = 0; member && member->same_as; links++)
		member = links < LINKS_MAX ? member_find(source, member->same_as) : NULL;
	if (!member)
		return -ENOENT;
	*blob = member->blob;
	return 0;
}

static int find_in_folder(int folder, const char *name, struct blob_range *blob)
{
	AUTO(close) int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EINVAL;
	*blob = (struct blob_range){ fd_take(&fd), 0, status.st_size };
	return 0;
}

int image_source_find(const struct image_source *source, const char *name, struct blob_range *blob,
		      struct error *error)
{
	AUTO(free) char *plain = name_resolve("", name);
	int result = !plain		 ? -ENOMEM
		     : source->is_folder ? find_in_folder(source->fd, plain, blob)
					 : find_in_archive(source, plain, blob);

	if (result == -ENOENT || result == -EINVAL)
		return error_set(error, result, "it has no file %s", name);
	return result < 0 ? error_wrap(error, result, "%s", name) : 0;
}
