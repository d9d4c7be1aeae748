#include "sandbox/file_writer.h"

#include "base/auto.h"
#include "sandbox/file_tree.h"

#include <fcntl.h>
#include <libgen.h>

#define CHUNK_SIZE (256 * KIB)
#define POUR_STEP (4 * MIB)

int file_writer_begin(struct file_writer *writer, struct sandbox_files *files, const char *path)
{
	*writer =
		(struct file_writer){ .files = files, .path = strdup(path), .fd = -1, .spool = -1 };
	return writer->path ? 0 : -ENOMEM;
}

/* Stores how much it holds already. */
static int open_target(struct file_writer *writer, off_t *size)
{
	struct stat status = { 0 };
	int result = servant_stat(writer->files, writer->path, 0, &status);
	bool is_missing = result == -ENOENT;

	if (result == 0 && !S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -ENXIO;
	if (is_missing)
		result = servant_make_parents(writer->files, writer->path);
	if (result < 0)
		return result;
	*size = status.st_size;
	if (is_missing)
		writer->fd = servant_open(writer->files, AT_FDCWD, writer->path,
					  O_WRONLY | O_CREAT | O_EXCL, DEFFILEMODE);
	writer->is_new = writer->fd >= 0;
	/* A link that leads nowhere is missing, and exists too. */
	if (!is_missing || writer->fd == -EEXIST)
		writer->fd = servant_open(writer->files, AT_FDCWD, writer->path, O_WRONLY | O_CREAT,
					  DEFFILEMODE);
	return (int)MIN(writer->fd, 0);
}

static int open_spool(struct file_writer *writer)
{
	char target[PATH_MAX];
	int result = servant_resolve(writer->files, writer->path, target);

	if (result < 0)
		return result;
	writer->spool = servant_open(writer->files, AT_FDCWD, dirname(target), O_RDWR | O_TMPFILE,
				     S_IRUSR | S_IWUSR);
	return (int)MIN(writer->spool, 0);
}

static int write_pending(struct file_writer *writer)
{
	long fd = writer->spool >= 0 ? writer->spool : writer->fd;

	while (writer->pending.size) {
		size_t size = writer->pending.size;
		long count = FILES_CALL(writer->files, pwrite64, NUMBER(fd),
					BYTES(writer->pending.data, size), NUMBER(size),
					NUMBER(writer->offset));

		if (count <= 0 || (size_t)count > size)
			return count < 0 ? (int)count : -EIO;
		writer->offset += count;
		buffer_consume(&writer->pending, count);
	}
	return 0;
}

static int spill(struct file_writer *writer)
{
	off_t old_size = 0;
	int result = writer->fd < 0 ? open_target(writer, &old_size) : 0;

	if (result == 0 && old_size)
		result = open_spool(writer);
	return result ?: write_pending(writer);
}

int file_writer_add(struct file_writer *writer, const void *bytes, size_t size)
{
	int result = 0;

	for (struct reader rest = reader_of(bytes, size); rest.left && result == 0;) {
		size_t part = MIN(rest.left, CHUNK_SIZE - writer->pending.size);

		buffer_add(&writer->pending, reader_take(&rest, part), part);
		if (writer->pending.failed)
			return -ENOMEM;
		if (writer->pending.size == CHUNK_SIZE)
			result = spill(writer);
	}
	return result;
}

static int empty_target(struct file_writer *writer)
{
	long result = FILES_CALL(writer->files, ftruncate, NUMBER(writer->fd), NUMBER(0));

	return (int)MIN(result, 0);
}

/* The spool gives back each step's room, so that the stream is never on the disk twice. */
static int pour(struct file_writer *writer)
{
	for (uint64_t done = 0; done < writer->offset;) {
		long count =
			FILES_CALL(writer->files, copy_file_range, NUMBER(writer->spool), NUMBER(0),
				   NUMBER(writer->fd), NUMBER(0), NUMBER(POUR_STEP));

		if (count <= 0)
			return count < 0 ? (int)count : -EIO;
		FILES_CALL(writer->files, fallocate, NUMBER(writer->spool),
			   NUMBER(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE), NUMBER(done),
			   NUMBER(count));
		done += count;
	}
	return 0;
}

/* Only a full disk is an answer. Not every file can reserve room. */
static int check_room(struct file_writer *writer, uint64_t size)
{
	long result = FILES_CALL(writer->files, fallocate, NUMBER(writer->fd),
				 NUMBER(FALLOC_FL_KEEP_SIZE), NUMBER(0), NUMBER(size));

	return result == -ENOSPC || result == -EDQUOT ? (int)result : 0;
}

static int write_whole(struct file_writer *writer)
{
	off_t old_size = 0;
	int result = open_target(writer, &old_size);

	if (result == 0 && old_size && writer->pending.size > (size_t)old_size)
		result = check_room(writer, writer->pending.size);
	if (result == 0 && old_size)
		result = empty_target(writer);
	return result ?: write_pending(writer);
}

int file_writer_commit(struct file_writer *writer)
{
	int result = writer->fd < 0 ? write_whole(writer) : write_pending(writer);

	if (result == 0 && writer->spool >= 0)
		result = check_room(writer, MIN(writer->offset, POUR_STEP)) ?: empty_target(writer) ?: pour(writer);
	writer->is_committed = result == 0;
	return result;
}

void file_writer_fini(struct file_writer *writer)
{
	if (!writer->files)
		return;
	if (writer->is_new && !writer->is_committed)
		FILES_CALL(writer->files, unlinkat, NUMBER(AT_FDCWD), TEXT(writer->path));
	else if (writer->offset && writer->spool < 0 && !writer->is_committed)
		empty_target(writer);
	servant_close(writer->files, writer->spool);
	servant_close(writer->files, writer->fd);
	buffer_fini(&writer->pending);
	free(writer->path);
	*writer = (struct file_writer){ 0 };
}
