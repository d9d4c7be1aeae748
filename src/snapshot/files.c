#include "snapshot/files.h"

#include "base/auto.h"
#include "layer/client.h"
#include "layer/stamp.h"
#include "snapshot/checksum.h"
#include "store/copy.h"
#include "store/record.h"

#include <dirent.h>
#include <fcntl.h>

#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define CREATE_FLAGS (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)
#define READ_BY_ALL (S_IRUSR | S_IRGRP | S_IROTH)

/* The sentry may be another user of the host. The work folder keeps everyone else out. */
#define SEALED_FOLDER_MODE 0755

struct listed {
	uint64_t pack; /* 0 for the table */
	struct sealed_stamp stamp;
};

DEFINE_AUTO(DIR *, closedir)

static DIR *open_listing(int parent, const char *name)
{
	AUTO(close) int fd = openat(parent, name, READ_FLAGS | O_DIRECTORY);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (listing)
		fd_take(&fd);
	return listing;
}

static bool is_sealed_name(const char *name)
{
	return data_number(name) || strcmp(name, STORE_TABLE) == 0;
}

static int copy_file(int from, const char *old, int to, const char *new)
{
	AUTO(free) char *buffer = malloc(COPY_BUFFER_SIZE);
	AUTO(close) int source = openat(from, old, READ_FLAGS);

	if (source < 0)
		return -errno;

	AUTO(close) int copy = openat(to, new, CREATE_FLAGS, READ_BY_ALL);
	if (copy < 0 || !buffer || fchmod(copy, READ_BY_ALL) < 0)
		return -errno;
	return copy_data(source, 0, INT64_MAX, copy, buffer) ?: fsync(copy) < 0 ? -errno : 0;
}

/* The host cannot link across mounts, to another user's file, or more than so many times. */
static int share_file(int from, const char *old, int to, const char *new, struct error *error)
{
	int result = linkat(from, old, to, new, 0) < 0 ? -errno : 0;

	if (result == -EXDEV || result == -EPERM || result == -EMLINK || result == -EOPNOTSUPP)
		result = copy_file(from, old, to, new);
	return result < 0 ? error_wrap(error, result, "the file %s", new) : 0;
}

static const char *listed_name(uint64_t pack, char name[DATA_NAME_SIZE])
{
	return pack ? data_name(pack, name) : STORE_TABLE;
}

static int save_file(int folder, int sealed, uint64_t pack, struct buffer *list,
		     struct error *error)
{
	struct listed listed = { .pack = pack };
	char room[DATA_NAME_SIZE];
	const char *name = listed_name(pack, room);
	int result = share_file(sealed, pack ? name : STORE_TABLE_DRAFT, folder, name, error);

	result = result ?: sealed_stamp_read(folder, name, &listed.stamp);
	buffer_add(list, &listed, sizeof(listed));
	return result;
}

static int checksum_table(int folder, const char *name, struct checksum *sum, struct error *error)
{
	AUTO(close) int table = openat(folder, name, READ_FLAGS);

	return table < 0 ? error_errno(error, "the table of files")
			 : checksum_file(table, sum, error);
}

int files_save(int folder, int sealed, struct reader packs, struct buffer *list,
	       struct error *error)
{
	struct checksum sum = { 0 };
	int result = checksum_table(sealed, STORE_TABLE_DRAFT, &sum, error);

	buffer_add(list, &sum, sizeof(sum));
	result = result ?: save_file(folder, sealed, 0, list, error);
	while (result == 0 && packs.left > 0)
		result = save_file(folder, sealed, reader_u64(&packs), list, error);
	return result ?: list->failed ? -ENOMEM : fsync(folder) < 0 ? -errno : 0;
}

static int verify(int folder, const struct checksum *recorded, struct error *error)
{
	struct checksum sum;
	int result = checksum_table(folder, STORE_TABLE, &sum, error);

	if (result == 0 && !checksum_matches(&sum, recorded))
		return error_set(error, -EINVAL,
				 "the table of files has been altered: its checksum differs");
	return result ?: layer_run("verify", &(struct layer_store){ -1, folder, -1 }, -1, error);
}

int files_check(int folder, struct reader list, size_t *count, struct error *error)
{
	struct checksum sum;
	struct listed listed;
	bool is_untouched = true;

	reader_copy(&list, &sum, sizeof(sum));
	for (*count = 0; reader_copy(&list, &listed, sizeof(listed)); ++*count) {
		struct sealed_stamp stamp;
		char room[DATA_NAME_SIZE];
		const char *name = listed_name(listed.pack, room);
		int result = sealed_stamp_read(folder, name, &stamp);

		if (result < 0)
			return error_wrap(error, result, "the file %s", name);
		if (stamp.size < listed.stamp.size)
			return error_set(error, -EINVAL, "the file %s is truncated", name);
		is_untouched &= memcmp(&stamp, &listed.stamp, sizeof(stamp)) == 0;
	}
	return is_untouched && *count > 0 ? 0 : verify(folder, &sum, error);
}

/* The table comes last, so that a store which has one is whole. */
static int share_all(int folder, size_t count, int sealed, struct error *error)
{
	AUTO(closedir) DIR *listing = open_listing(folder, ".");
	int result = listing ? 0 : -errno;
	size_t found = 1;

	for (const struct dirent *entry; listing && result == 0 && (entry = readdir(listing));) {
		if (!data_number(entry->d_name))
			continue;
		result = share_file(folder, entry->d_name, sealed, entry->d_name, error);
		found++;
	}
	if (result == 0 && found < count)
		return error_set(error, -ENOENT, "the snapshot is being deleted");
	return result ?: share_file(folder, STORE_TABLE, sealed, STORE_TABLE, error);
}

int files_restore(int folder, size_t count, int work_folder, bool syncs, struct error *error)
{
	mkdirat(work_folder, STORE_SEALED, SEALED_FOLDER_MODE);

	AUTO(close) int sealed = openat(work_folder, STORE_SEALED, READ_FLAGS | O_DIRECTORY);
	int result = sealed < 0 ? -errno : share_all(folder, count, sealed, error);

	if (result == 0 && syncs && fsync(sealed) < 0)
		result = -errno;
	return result < 0 ? error_wrap(error, result, "cannot take the snapshot's files") : 0;
}

void files_remove(int parent, const char *name)
{
	AUTO(closedir) DIR *listing = open_listing(parent, name);

	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (is_sealed_name(entry->d_name))
			unlinkat(dirfd(listing), entry->d_name, 0);
	unlinkat(parent, name, AT_REMOVEDIR);
}
