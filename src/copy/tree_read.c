/* A tree as a source. Each name is opened from its folder's descriptor, and no link is followed. */
#include "copy/parts.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/auto.h"
#include "base/clock.h"

#define LISTING_SIZE (32 * KIB)
#define SECTOR_SIZE 512

struct reader_of_tree {
	struct copy *copy;
	const struct copy_place *place;
	struct sink *sink;
	struct buffer path;
	unsigned depth;
};

struct file_entry {
	struct entry entry;
	const struct copy_place *place;
	long fd;
	uint64_t offset;
	bool has_holes;
};

/* It stops at the size that it first saw, unless that was 0, as in /proc. */
static ssize_t read_file(struct entry *entry, void *bytes, size_t capacity, uint64_t *offset)
{
	struct file_entry *file = container_of(entry, struct file_entry, entry);
	uint64_t size = entry->change.size;
	long next = file->has_holes ? CALL(file->place, lseek, NUMBER(file->fd),
					   NUMBER(file->offset), NUMBER(SEEK_DATA))
				    : 0;

	*offset = MAX((uint64_t)MAX(next, 0), file->offset);
	entry->ends_in_hole = next == -ENXIO;
	if (next == -ENXIO || (size && *offset >= size))
		return 0;
	if (size)
		capacity = MIN(capacity, size - *offset);

	long count = CALL(file->place, pread64, NUMBER(file->fd), ROOM(bytes, capacity),
			  NUMBER(*offset));
	file->offset = *offset + MAX(count, 0);
	return count;
}

static int read_entry(struct reader_of_tree *reader, int folder, const char *name,
		      struct error *error);

const char *listing_next_name(const char *listing, size_t size, size_t *at)
{
	const size_t name_offset = offsetof(struct dirent64, d_name);
	unsigned short length = 0;

	if (size - *at > name_offset)
		memcpy(&length, listing + *at + offsetof(struct dirent64, d_reclen),
		       sizeof(length));

	const char *name = listing + *at + name_offset;
	if (length <= name_offset || length > size - *at ||
	    !memchr(name, '\0', length - name_offset) || !*name || strchr(name, '/'))
		return NULL;
	*at += length;
	return name;
}

static int read_child(struct reader_of_tree *reader, int folder, const char *name,
		      struct error *error)
{
	size_t length = reader->path.size;

	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return 0;
	buffer_printf(&reader->path, "%s%s", length ? "/" : "", name);

	int result = reader->path.failed ? -ENOMEM : read_entry(reader, folder, name, error);
	if (!reader->path.failed)
		reader->path.data[reader->path.size = length] = '\0';
	return result;
}

static int read_children(struct reader_of_tree *reader, int folder, struct error *error)
{
	AUTO(free) char *listing = malloc(LISTING_SIZE);
	long size = listing ? 0 : -ENOMEM;
	int result = 0;

	reader->depth++;
	while (listing && result == 0 &&
	       (size = CALL(reader->place, getdents64, NUMBER(folder),
			    ROOM(listing, LISTING_SIZE))) > 0) {
		for (size_t at = 0; at < (size_t)size && result == 0;) {
			const char *name = listing_next_name(listing, size, &at);

			result =
				name ? read_child(reader, folder, name, error)
				     : error_set(error, -EPROTO, "a folder's listing is malformed");
		}
	}
	reader->depth--;
	return result == 0 && size < 0
		       ? copy_fail(reader->copy, reader->path.data ?: "", size, error)
		       : result;
}

static struct change describe(const char *path, const struct stat *status)
{
	return (struct change){ .kind = CHANGE_ADDED,
				.path = path,
				.target = "",
				.same_as = "",
				.mode = status->st_mode,
				.uid = status->st_uid,
				.gid = status->st_gid,
				.mtime = status->st_mtim.tv_sec,
				.mtime_ns = (uint64_t)status->st_mtim.tv_nsec % NS_PER_SECOND,
				.size = S_ISREG(status->st_mode) ? MAX(status->st_size, 0) : 0 };
}

static int read_link(struct reader_of_tree *reader, int folder, const char *name,
		     struct entry *entry, struct error *error)
{
	char target[PATH_MAX];
	long length = CALL(reader->place, readlinkat, NUMBER(folder), TEXT(name),
			   ROOM(target, sizeof(target) - 1));

	if (length < 0)
		return copy_fail(reader->copy, entry->change.path, length, error);
	target[length] = '\0';
	entry->change.target = target;
	return reader->sink->take(reader->sink, entry, error);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int read_entry(struct reader_of_tree *reader, int folder, const char *name,
		      struct error *error)
{
	const char *path = reader->path.data ?: "";
	struct stat status;
	long result = CALL(reader->place, newfstatat, NUMBER(folder), TEXT(name), RECORD(&status),
			   NUMBER(AT_SYMLINK_NOFOLLOW));

	if (result < 0)
		return copy_fail(reader->copy, path, result, error);

	struct file_entry file = { { .change = describe(path, &status), .read = read_file },
				   reader->place,
				   -1,
				   0,
				   status.st_blocks < status.st_size / SECTOR_SIZE };
	bool is_folder = S_ISDIR(status.st_mode);
	if (S_ISLNK(status.st_mode))
		return read_link(reader, folder, name, &file.entry, error);
	if (is_folder ? reader->depth == COPY_DEPTH_MAX : !S_ISREG(status.st_mode)) {
		copy_omit(reader->copy, path,
			  is_folder ? "it lies more than 256 folders deep"
				    : "it is a socket, a FIFO or a device");
		return 0;
	}

	file.fd = place_open(reader->place, folder, name,
			     O_RDONLY | O_NOFOLLOW | (is_folder ? O_DIRECTORY : 0), 0);
	if (file.fd < 0)
		return copy_fail(reader->copy, path, file.fd, error);
	result = *path ? reader->sink->take(reader->sink, &file.entry, error) : 0;
	if (result == 0 && is_folder)
		result = read_children(reader, (int)file.fd, error);
	place_close(reader->place, file.fd);
	return (int)result;
}

int tree_read(struct copy *copy, const char *name, struct sink *sink, struct error *error)
{
	struct reader_of_tree reader = { .copy = copy, .place = &copy->source, .sink = sink };

	buffer_add_text(&reader.path, name);

	int result = reader.path.failed ? -ENOMEM
					: read_entry(&reader, AT_FDCWD, copy->source.path, error);
	buffer_fini(&reader.path);
	return result;
}
