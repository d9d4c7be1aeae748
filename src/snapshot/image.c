#include "snapshot/image.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "base/io.h"
#include "snapshot/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#define MANIFEST "manifest"
#define MANIFEST_DRAFT "manifest.new"
#define MANIFEST_SIZE_MAX (16 * MIB)
#define MAGIC "picket-snapshot "
#define VERSION "2\n"
#define VERSION_WITH_FILES "3\n"
#define FILES_KIND "files"
#define PART_NAME_SIZE 32
#define HEX_DIGIT "[0-9a-f]"
#define HEX_DIGITS_4 HEX_DIGIT HEX_DIGIT HEX_DIGIT HEX_DIGIT
#define PRIVATE_FILE (S_IRUSR | S_IWUSR)

static const char *const part_kinds[IMAGE_PART_COUNT] = { "state", "memory" };

struct stamp {
	uint64_t size, inode;
	int64_t changed;
};

/* What follows the manifest's own checksum, and comes before the origin. */
struct contents {
	uint64_t number;
	struct clocks_spec clocks;
	struct {
		struct stamp stamp;
		struct checksum sum;
	} parts[IMAGE_PART_COUNT];
	struct checksum origin_seal;
};

static const char *part_name(const struct image *image, size_t part, char name[PART_NAME_SIZE])
{
	snprintf(name, PART_NAME_SIZE, "%s.%08x", part_kinds[part], image->number);
	return name;
}

static const char *files_name(const struct image *image, char name[PART_NAME_SIZE])
{
	snprintf(name, PART_NAME_SIZE, FILES_KIND ".%08x", image->number);
	return name;
}

static int open_files(struct image *image, struct error *error)
{
	char name[PART_NAME_SIZE];

	image->files = openat(image->folder, files_name(image, name),
			      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return image->files < 0 ? error_errno(error, "%s", name) : 0;
}

static int stamp_of(int fd, struct stamp *stamp)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	*stamp = (struct stamp){ status.st_size, status.st_ino, ns_from_timespec(status.st_ctim) };
	return S_ISREG(status.st_mode) ? 0 : -EINVAL;
}

/* The lock keeps a checkpoint from removing the parts that someone else is about to open. */
static int open_folder(struct image *image, const char *path, int lock, struct error *error)
{
	image->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (image->folder < 0 || TEMP_FAILURE_RETRY(flock(image->folder, lock)) < 0)
		return error_errno(error, "snapshot %s", path);
	return 0;
}

int image_begin(struct image *image, const char *path, struct error *error)
{
	char name[PART_NAME_SIZE];
	int result = hostfile_make_folders(path, S_IRWXU);

	if (result < 0)
		return error_wrap(error, result, "snapshot %s", path);
	result = open_folder(image, path, LOCK_EX, error);
	if (result < 0 || getrandom(&image->number, sizeof(image->number), 0) < 0)
		return result ?: -errno;
	image->uncommitted = true;
	for (size_t i = 0; i < IMAGE_PART_COUNT; i++) {
		image->parts[i] = openat(image->folder, part_name(image, i, name),
					 O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
		if (image->parts[i] < 0)
			return error_errno(error, "%s/%s", path, name);
	}
	return 0;
}

int image_add_files(struct image *image, int sealed, struct reader packs, struct error *error)
{
	char name[PART_NAME_SIZE];
	int result = mkdirat(image->folder, files_name(image, name), S_IRWXU) < 0 ? -errno : 0;

	result = result ?: open_files(image, error);
	result = result ?: files_save(image->files, sealed, packs, &image->file_list, error);
	return result < 0 ? error_wrap(error, result, "cannot write the snapshot") : 0;
}

static int write_manifest(const struct image *image, const struct checksum *sum,
			  const struct buffer *body)
{
	const char *heading = image->files < 0 ? MAGIC VERSION : MAGIC VERSION_WITH_FILES;
	int folder = image->folder;
	AUTO(close)
	int file = openat(folder, MANIFEST_DRAFT,
			  O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, PRIVATE_FILE);
	int result = file < 0 ? -errno : io_write_all(file, heading, strlen(heading));

	result = result ?: io_write_all(file, sum, sizeof(*sum));
	result = result ?: io_write_all(file, body->data, body->size);
	if (result == 0 &&
	    (fsync(file) < 0 || renameat(folder, MANIFEST_DRAFT, folder, MANIFEST) < 0))
		result = -errno;
	if (result < 0)
		unlinkat(folder, MANIFEST_DRAFT, 0);
	return result;
}

/* Those of the snapshot before, and of any checkpoint that was killed. */
static void remove_other_parts(const struct image *image)
{
	DIR *folder = fdopendir(openat(image->folder, ".", O_RDONLY | O_CLOEXEC));

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		char own[PART_NAME_SIZE];

		if (fnmatch(FILES_KIND "." HEX_DIGITS_4 HEX_DIGITS_4, entry->d_name, 0) == 0 &&
		    strcmp(entry->d_name, files_name(image, own)) != 0)
			files_remove(image->folder, entry->d_name);
		for (size_t i = 0; i < IMAGE_PART_COUNT; i++) {
			char pattern[NAME_MAX];
			char name[PART_NAME_SIZE];

			snprintf(pattern, sizeof(pattern), "%s." HEX_DIGITS_4 HEX_DIGITS_4,
				 part_kinds[i]);
			if (fnmatch(pattern, entry->d_name, 0) == 0 &&
			    strcmp(entry->d_name, part_name(image, i, name)) != 0)
				unlinkat(image->folder, entry->d_name, 0);
		}
	}
	if (folder)
		closedir(folder);
}

int image_commit(struct image *image, struct error *error)
{
	struct contents contents = { .number = image->number, .clocks = image->clocks };
	AUTO(buffer_fini) struct buffer body = { 0 };
	struct checksum sum;
	int result = 0;

	for (size_t i = 0; result == 0 && i < IMAGE_PART_COUNT; i++) {
		result = fsync(image->parts[i]) < 0 ? -errno : 0;
		result = result ?: stamp_of(image->parts[i], &contents.parts[i].stamp);
		result = result ?: checksum_file(image->parts[i], &contents.parts[i].sum, error);
	}
	contents.origin_seal = checksum_seal(image->origin.data, image->origin.size, true);
	buffer_add(&body, &contents, sizeof(contents));
	if (image->files >= 0)
		buffer_pack_blob(&body, image->file_list.data, image->file_list.size);
	buffer_add(&body, image->origin.data, image->origin.size);
	result = result
			 ?: body.failed ? -ENOMEM
					: checksum_bytes(body.data, body.size, &sum, error);
	result = result ?: write_manifest(image, &sum, &body);
	if (result < 0)
		return error_wrap(error, result, "cannot write the snapshot");
	image->uncommitted = false;
	if (fsync(image->folder) == 0)
		remove_other_parts(image);
	return 0;
}

static bool take_text(struct reader *reader, const char *text)
{
	const void *found = reader_take(reader, strlen(text));

	return found && memcmp(found, text, strlen(text)) == 0;
}

static int parse_manifest(struct image *image, const struct buffer *text, struct contents *contents,
			  struct error *error)
{
	struct reader reader = reader_of(text->data, text->size);
	struct checksum claimed;
	struct checksum found;

	if (!take_text(&reader, MAGIC))
		return error_set(error, -EINVAL, "its manifest is not that of a Picket snapshot");

	/* Formats 1 and 2 differ only in the state, which names its own. */
	const char *version = reader_take(&reader, strlen(VERSION));
	if (version &&
	    (version[0] < '1' || version[0] > VERSION_WITH_FILES[0] || version[1] != '\n'))
		return error_set(error, -EINVAL,
				 "its format version is not known: it needs a later Picket");
	reader_copy(&reader, &claimed, sizeof(claimed));

	int result = checksum_bytes(reader.next, reader.left, &found, error);
	if (result < 0)
		return result;
	if (!reader_copy(&reader, contents, sizeof(*contents)) ||
	    !checksum_matches(&claimed, &found))
		return error_set(error, -EINVAL, "its manifest is truncated or altered");
	memcpy(image->hash, &found, sizeof(found));
	image->number = contents->number;
	image->clocks = contents->clocks;
	image->origin_seal = contents->origin_seal;

	bool has_files = version && version[0] == VERSION_WITH_FILES[0];
	if (has_files) {
		size_t size;
		const void *list = reader_blob(&reader, &size);

		buffer_add(&image->file_list, list, size);
	}
	buffer_add(&image->origin, reader.next, reader.left);
	if (image->origin.failed || image->file_list.failed)
		return -ENOMEM;
	return has_files ? open_files(image, error) : 0;
}

/* Opening cannot hang on a FIFO, and no link can make a guest of some other file. */
static int open_file(const struct image *image, const char *name, struct stamp *stamp,
		     struct error *error)
{
	AUTO(close)
	int fd = openat(image->folder, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return error_errno(error, "%s", name);
	if (stamp_of(fd, stamp) < 0)
		return error_set(error, -EINVAL, "%s is not a regular file", name);
	return fd_take(&fd);
}

static int open_part(struct image *image, const struct contents *contents, size_t part,
		     struct error *error)
{
	const struct stamp *recorded = &contents->parts[part].stamp;
	char name[PART_NAME_SIZE];
	struct stamp stamp = { 0 };
	struct checksum sum;

	image->parts[part] = open_file(image, part_name(image, part, name), &stamp, error);
	if (image->parts[part] < 0)
		return image->parts[part];
	if (stamp.size < recorded->size)
		return error_set(error, -EINVAL, "%s is truncated", name);
	if (memcmp(&stamp, recorded, sizeof(stamp)) == 0)
		return 0;

	int result = checksum_file(image->parts[part], &sum, error);
	if (result == 0 && !checksum_matches(&sum, &contents->parts[part].sum))
		return error_set(error, -EINVAL, "%s has been altered: its checksum differs", name);
	return result;
}

static int open_contents(struct image *image, bool checks_all, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { .limit = MANIFEST_SIZE_MAX };
	AUTO(close) int manifest = open_file(image, MANIFEST, &(struct stamp){ 0 }, error);
	struct contents contents = { 0 };
	int result = manifest < 0 ? manifest : io_read_all(manifest, &text);

	result = result ?: parse_manifest(image, &text, &contents, error);
	for (size_t i = 0; checks_all && i < IMAGE_PART_COUNT; i++)
		result = result ?: open_part(image, &contents, i, error);
	if (result < 0 || !checks_all || image->files < 0)
		return result;
	return files_check(image->files, reader_of(image->file_list.data, image->file_list.size),
			   &image->file_count, error);
}

static int open_image(struct image *image, const char *path, bool checks_all, struct error *error)
{
	int result = open_folder(image, path, LOCK_SH, error);

	if (result < 0)
		return result;
	result = open_contents(image, checks_all, error);
	fd_close(&image->folder);
	return result < 0 ? error_wrap(error, result, "snapshot %s", path) : 0;
}

int image_open(struct image *image, const char *path, struct error *error)
{
	return open_image(image, path, true, error);
}

int image_open_files(struct image *image, const char *path, struct error *error)
{
	return open_image(image, path, false, error);
}

int image_pass(const struct image *image, struct message *message)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < IMAGE_PART_COUNT; i++) {
		int copy = fcntl(image->parts[i], F_DUPFD_CLOEXEC, 0);

		result = copy < 0 ? -errno : message_add_fd(message, copy);
	}
	return result;
}

bool image_is_own(const struct image *image)
{
	struct checksum seal = checksum_seal(image->origin.data, image->origin.size, false);

	return checksum_matches(&seal, &image->origin_seal);
}

void image_fini(struct image *image)
{
	char name[PART_NAME_SIZE];

	for (size_t i = 0; i < IMAGE_PART_COUNT; i++) {
		if (image->uncommitted && image->parts[i] >= 0)
			unlinkat(image->folder, part_name(image, i, name), 0);
		fd_close(&image->parts[i]);
	}
	if (image->uncommitted)
		files_remove(image->folder, files_name(image, name));
	fd_close(&image->files);
	fd_close(&image->folder);
	buffer_fini(&image->file_list);
	buffer_fini(&image->origin);
}
