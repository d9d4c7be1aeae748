#include "mm/stamp.h"

#include "base/crc.h"
#include "kernel/snapshot_stream.h"
#include "kernel/uio.h"
#include "vfs/attr.h"
#include "vfs/dentry.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/open.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

/* The guests wait while a file is read. A larger one is judged by its size and time. */
#define SUMMED_SIZE_MAX ((int64_t)(4 * GIB))

enum {
	REMEMBERED_MAX = 1024
};

struct stamp {
	struct version {
		int64_t size, modified, changed;
		uint64_t inode;
	} version;
	uint64_t sum; /* 0 if it was not taken, as in format 1 */
};

/* Most processes map the same few files, and go on doing so from one checkpoint to the next. */
static struct remembered {
	dev_t device;
	struct stamp stamp;
} remembered[REMEMBERED_MAX];
static size_t remembered_count;

static struct version version_of(const struct inode_attr *attr)
{
	return (struct version){ attr->size, ns_from_timespec(attr->mtime),
				 ns_from_timespec(attr->ctime), attr->ino };
}

static bool is_version(const struct stamp *stamp, const struct inode_attr *attr)
{
	struct version version = version_of(attr);

	return memcmp(&stamp->version, &version, sizeof(version)) == 0;
}

static uint64_t recall(const struct inode_attr *attr)
{
	for (size_t i = 0; i < MIN(remembered_count, (size_t)REMEMBERED_MAX); i++)
		if (remembered[i].device == attr->dev && is_version(&remembered[i].stamp, attr))
			return remembered[i].stamp.sum;
	return 0;
}

static void remember(const struct inode_attr *attr, uint64_t sum)
{
	if (sum && !recall(attr))
		remembered[remembered_count++ % REMEMBERED_MAX] =
			(struct remembered){ attr->dev, { version_of(attr), sum } };
}

/* It guards against mishaps only: whoever can alter the file decides what the guests run anyway. */
static int read_sum(const struct path *path, int64_t size, uint64_t *sum)
{
	static char chunk[SNAPSHOT_CHUNK_SIZE];
	AUTO(file_put) struct file *file = NULL;
	int result = path_open_plain(NULL, path, O_RDONLY, &file);
	uint64_t total = 0;

	if (result < 0)
		return result;
	for (int64_t at = 0; at < size; at += sizeof(chunk)) {
		size_t part = MIN(size - at, (int64_t)sizeof(chunk));
		struct uio room = uio_local(chunk, part);

		while (room.left) {
			long got = file_read_now(file, &room, at + (int64_t)(part - room.left));

			if (got <= 0)
				return got < 0 ? (int)got : -ESTALE;
		}
		total = snapshot_hash((uint64_t[]){ total, crc32c(chunk, part) },
				      2 * sizeof(total));
	}
	*sum = total ?: 1;
	return 0;
}

static int take_sum(const struct path *path, const struct inode_attr *attr, uint64_t *sum)
{
	*sum = recall(attr);

	int result = *sum ? 0 : read_sum(path, attr->size, sum);

	remember(attr, *sum);
	return result;
}

/* Returns 0, -ESTALE if it differs, or another negative errno. */
static int compare(const struct path *path, const struct inode_attr *attr,
		   const struct stamp *saved)
{
	uint64_t sum = 0;

	if (is_version(saved, attr)) {
		remember(attr, saved->sum);
		return 0;
	}
	if (attr->size != saved->version.size)
		return -ESTALE;
	if (!saved->sum)
		return ns_from_timespec(attr->mtime) == saved->version.modified ? 0 : -ESTALE;
	return take_sum(path, attr, &sum) ?: sum == saved->sum ? 0 : -ESTALE;
}

void snapshot_fail_mapping(struct snapshot *snapshot, const struct path *path, const char *cause)
{
	char name[PATH_MAX] = "";

	path_format(path, &(struct path){ 0 }, name, sizeof(name));
	snapshot_fail(snapshot, -ESTALE, "the mapped file %s: %s", name, cause);
}

void snapshot_stamp(struct snapshot *snapshot, const struct path *path, bool written)
{
	struct inode_attr attr = { 0 };
	int result = path_stat(path, &attr);
	struct stamp stamp = { .version = version_of(&attr) };

	if (result == 0 && !S_ISREG(attr.mode))
		result = -ESTALE;
	if (result == 0 && !snapshot_is_loading(snapshot) && !written &&
	    attr.size <= SUMMED_SIZE_MAX)
		result = take_sum(path, &attr, &stamp.sum);
	SNAPSHOT_FIELD(snapshot, "mm.stamp", stamp);
	if (result == 0 && snapshot_is_loading(snapshot) && !written)
		result = compare(path, &attr, &stamp);
	if (result < 0)
		snapshot_fail_mapping(snapshot, path,
				      result == -ESTALE ? "it has changed since it was mapped"
							: strerror(-result));
}
