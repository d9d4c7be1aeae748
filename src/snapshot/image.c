#include "snapshot/image.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "base/visible.h"
#include "snapshot/files.h"
#include "snapshot/manifest.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#define FILES_KIND "files"
#define HEX_DIGIT "[0-9a-f]"
#define HEX_DIGITS_4 HEX_DIGIT HEX_DIGIT HEX_DIGIT HEX_DIGIT
#define ANY_NUMBER "." HEX_DIGITS_4 HEX_DIGITS_4

const char *image_part_name(const struct image *image, const struct image_part *part,
			    char name[PART_NAME_SIZE])
{
	if (part->record.suffix)
		snprintf(name, PART_NAME_SIZE, "memory.%08x.%u", image->number,
			 (unsigned)part->record.suffix);
	else
		snprintf(name, PART_NAME_SIZE, "%s.%08x",
			 part == &image->parts[IMAGE_STATE] ? "state" : "memory", image->number);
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

static int stamp_of(const struct image *image, int fd, struct part_stamp *stamp)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	*stamp = (struct part_stamp){ status.st_size, status.st_ino,
				      ns_from_timespec(image->is_format1 ? status.st_ctim
									 : status.st_mtim) };
	return S_ISREG(status.st_mode) ? 0 : -EINVAL;
}

/* Opening cannot hang on a FIFO, and no link can make a guest of some other file. */
static int open_file(const struct image *image, const char *name, struct part_stamp *stamp,
		     struct error *error)
{
	AUTO(close)
	int fd = openat(image->folder, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return error_errno(error, "%s", name);
	if (stamp_of(image, fd, stamp) < 0)
		return error_set(error, -EINVAL, "%s is not a regular file", name);
	return fd_take(&fd);
}

/* Returns the number of parts. */
static int open_manifest(struct image *image, struct error *error)
{
	AUTO(close) int manifest = open_file(image, MANIFEST, &(struct part_stamp){ 0 }, error);

	return manifest < 0 ? manifest : manifest_read(image, manifest, error);
}

/* The lock keeps a checkpoint from removing the parts that someone else is about to open. */
static int open_folder(struct image *image, const char *path, int lock, struct error *error)
{
	image->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (image->folder < 0 || TEMP_FAILURE_RETRY(flock(image->folder, lock)) < 0 ||
	    !realpath(path, image->path))
		return error_errno(error, "snapshot %s", path);
	return 0;
}

static int check_replaceable(const struct image *image, const struct image *parent,
			     struct error *error)
{
	AUTO(image_fini) struct image present = IMAGE_INIT;
	AUTO(buffer_fini) struct buffer whose = { 0 };

	present.folder = image->folder;

	int result = open_manifest(&present, &(struct error){ 0 });

	present.folder = -1;
	if (result == -ENOENT || (result >= 0 && (strcmp(present.id, image->id) == 0 ||
						  strcmp(present.hash, parent->hash) == 0)))
		return 0;
	buffer_add_text(&whose, present.id[0] ? "the container " : "some other container");
	visible_add_text(&whose, present.id);
	return error_set(error, -EEXIST,
			 "%s has a snapshot of %s, which may be its only copy: "
			 "choose another --image-path, or remove that one first",
			 image->path, whose.data ?: "");
}

int image_begin(struct image *image, const char *path, const char *id, const struct image *parent,
		struct error *error)
{
	char name[PART_NAME_SIZE];
	int result = hostfile_make_folders(path, S_IRWXU);

	if (result < 0)
		return error_wrap(error, result, "snapshot %s", path);
	snprintf(image->id, sizeof(image->id), "%s", id);
	result =
		open_folder(image, path, LOCK_EX, error) ?: check_replaceable(image, parent, error);
	if (result < 0 || getrandom(&image->number, sizeof(image->number), 0) < 0)
		return result ?: -errno;
	image->uncommitted = true;
	for (; image->part_count <= IMAGE_MEMORY; image->part_count++) {
		struct image_part *part = &image->parts[image->part_count];

		part->fd = openat(image->folder, image_part_name(image, part, name),
				  O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
		if (part->fd < 0)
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

/* Those of the snapshot before, and of any checkpoint that was killed. */
static void remove_other_parts(const struct image *image)
{
	DIR *folder = fdopendir(openat(image->folder, ".", O_RDONLY | O_CLOEXEC));
	char number[PART_NAME_SIZE];

	snprintf(number, sizeof(number), ".%08x", image->number);
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		if (strstr(entry->d_name, number))
			continue;
		if (fnmatch(FILES_KIND ANY_NUMBER, entry->d_name, 0) == 0)
			files_remove(image->folder, entry->d_name);
		if (fnmatch(IMAGE_RESTORED_MARK ANY_NUMBER, entry->d_name, 0) == 0)
			unlinkat(image->folder, entry->d_name, AT_REMOVEDIR);
		if (fnmatch("@(state|memory)" ANY_NUMBER "?(.+([0-9]))", entry->d_name,
			    FNM_EXTMATCH) == 0)
			unlinkat(image->folder, entry->d_name, 0);
	}
	if (folder)
		closedir(folder);
}

/* A shared part has its checksum already. */
static int finish_part(const struct image *image, struct image_part *part, struct error *error)
{
	if (fsync(part->fd) < 0)
		return -errno;
	if (part->record.suffix)
		return 0;
	return stamp_of(image, part->fd, &part->record.stamp)
		       ?: checksum_file(part->fd, &part->record.sum, error);
}

int image_commit(struct image *image, struct error *error)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < image->part_count; i++)
		result = finish_part(image, &image->parts[i], error);
	image->origin_seal = checksum_seal(image->origin.data, image->origin.size, true);
	result = result ?: manifest_write(image, error);
	if (result < 0)
		return error_wrap(error, result, "cannot write the snapshot");
	image->uncommitted = false;
	if (fsync(image->folder) < 0)
		return error_errno(error, "cannot sync %s", image->path);
	remove_other_parts(image);
	return 0;
}

static int open_part(const struct image *image, struct image_part *part, struct error *error)
{
	char name[PART_NAME_SIZE];
	struct part_stamp stamp = { 0 };
	AUTO(close) int fd = open_file(image, image_part_name(image, part, name), &stamp, error);
	struct checksum sum = part->record.sum;

	if (fd < 0)
		return fd;
	if (stamp.size < part->record.stamp.size)
		return error_set(error, -EINVAL, "%s is truncated", name);

	int result = memcmp(&stamp, &part->record.stamp, sizeof(stamp)) == 0
			     ? 0
			     : checksum_file(fd, &sum, error);
	if (result < 0)
		return result;
	if (!checksum_matches(&sum, &part->record.sum))
		return error_set(error, -EINVAL, "%s has been altered: its checksum differs", name);
	part->record.stamp = stamp;
	part->fd = fd_take(&fd);
	return 0;
}

static int open_parts(struct image *image, size_t count, struct error *error)
{
	for (; image->part_count < count; image->part_count++) {
		int result = open_part(image, &image->parts[image->part_count], error);

		if (result < 0)
			return result;
	}
	return 0;
}

enum checks {
	CHECK_PARTS = 1 << 0,
	CHECK_FILES = 1 << 1,
};

/* With `damage`, it may do without parts. */
static int open_contents(struct image *image, unsigned checks, struct error *damage,
			 struct error *error)
{
	int count = open_manifest(image, error);
	int result = count >= 0 && image->file_list.size ? open_files(image, error) : MIN(count, 0);

	if (result == 0 && (checks & CHECK_FILES) && image->files >= 0)
		result = files_check(image->files,
				     reader_of(image->file_list.data, image->file_list.size),
				     &image->file_count, error);
	if (result < 0 || !(checks & CHECK_PARTS))
		return result;
	result = open_parts(image, count, error);
	if (result == 0 || !damage || (!image->part_count && image->files < 0))
		return result;
	*damage = *error;
	*error = (struct error){ 0 };
	image_drop_parts(image, IMAGE_MEMORY);
	return 0;
}

static int open_image(struct image *image, const char *path, unsigned checks, struct error *damage,
		      struct error *error)
{
	int result = open_folder(image, path, LOCK_SH, error);

	if (result < 0)
		return result;
	result = open_contents(image, checks, damage, error);
	fd_close(&image->folder);
	return result < 0 ? error_wrap(error, result, "snapshot %s", path) : 0;
}

int image_open(struct image *image, const char *path, struct error *error)
{
	return open_image(image, path, CHECK_PARTS | CHECK_FILES, NULL, error);
}

int image_open_files(struct image *image, const char *path, struct error *error)
{
	return open_image(image, path, 0, NULL, error);
}

int image_open_memory(struct image *image, const char *path, struct error *error)
{
	return open_image(image, path, CHECK_PARTS, NULL, error);
}

int image_salvage(struct image *image, const char *path, struct error *damage, struct error *error)
{
	return open_image(image, path, CHECK_PARTS | CHECK_FILES, damage, error);
}

int image_pass(const struct image *image, struct message *message)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < image->part_count; i++) {
		int copy = fcntl(image->parts[i].fd, F_DUPFD_CLOEXEC, 0);

		result = copy < 0 ? -errno : message_add_fd(message, copy);
	}
	return result;
}

bool image_is_own(const struct image *image)
{
	struct checksum seal = checksum_seal(image->origin.data, image->origin.size, false);

	return checksum_matches(&seal, &image->origin_seal);
}

void image_drop_parts(struct image *image, size_t kept)
{
	char name[PART_NAME_SIZE];

	while (image->part_count > kept) {
		struct image_part *part = &image->parts[--image->part_count];

		if (image->uncommitted)
			unlinkat(image->folder, image_part_name(image, part, name), 0);
		fd_close(&part->fd);
	}
}

void image_fini(struct image *image)
{
	char name[PART_NAME_SIZE];

	image_drop_parts(image, 0);
	if (image->uncommitted)
		files_remove(image->folder, files_name(image, name));
	fd_close(&image->files);
	fd_close(&image->folder);
	buffer_fini(&image->file_list);
	buffer_fini(&image->origin);
}
