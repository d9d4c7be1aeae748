#include "sandbox/file_tree.h"

#include "base/auto.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#define BATCH_SIZE (16 * KIB)

/* What one getdents64() has given. */
struct batch {
	struct reader rest;
	char bytes[BATCH_SIZE];
};

long servant_open(struct sandbox_files *files, int folder, const char *path, int flags, mode_t mode)
{
	long fd = FILES_CALL(files, openat, NUMBER(folder), TEXT(path),
			     NUMBER(flags | O_NONBLOCK | O_NOCTTY), NUMBER(mode));

	return fd > INT_MAX ? -EBADMSG : fd;
}

void servant_close(struct sandbox_files *files, long fd)
{
	if (fd >= 0)
		FILES_CALL(files, close, NUMBER(fd));
}

/* For a call whose only success is 0. */
static int outcome(long result)
{
	return (int)MIN(result, 0);
}

int servant_stat(struct sandbox_files *files, const char *path, int flags, struct stat *status)
{
	return outcome(FILES_CALL(files, newfstatat, NUMBER(AT_FDCWD), TEXT(path), RECORD(status),
				  NUMBER(flags)));
}

static int read_link(struct sandbox_files *files, const char *path, char target[PATH_MAX])
{
	long size = FILES_CALL(files, readlinkat, NUMBER(AT_FDCWD), TEXT(path),
			       ROOM(target, PATH_MAX - 1));

	target[MAX(size, 0)] = '\0';
	return outcome(size);
}

int servant_resolve(struct sandbox_files *files, const char *path, char target[PATH_MAX])
{
	char handle[sizeof("/proc/self/fd/-9223372036854775808")];
	long fd = servant_open(files, AT_FDCWD, path, O_PATH, 0);

	snprintf(handle, sizeof(handle), "/proc/self/fd/%ld", fd);

	int result = outcome(fd) ?: read_link(files, handle, target);

	servant_close(files, fd);
	return result < 0 ? read_link(files, path, target) : 0;
}

/* Returns its size, which is 0 at the folder's end. */
static long batch_read(struct sandbox_files *files, long folder, struct batch *batch)
{
	long size = FILES_CALL(files, getdents64, NUMBER(folder),
			       ROOM(batch->bytes, sizeof(batch->bytes)));

	batch->rest = reader_of(batch->bytes, MAX(size, 0));
	return size;
}

/* Returns NULL at the batch's end, or where it stops making sense. */
static const char *batch_next(struct batch *batch, unsigned char *type)
{
	const size_t header_size = offsetof(struct dirent64, d_name);
	struct dirent64 header;

	while (reader_copy(&batch->rest, &header, header_size) && header.d_reclen > header_size) {
		size_t room = header.d_reclen - header_size;
		const char *name = reader_take(&batch->rest, room);

		if (!name || !memchr(name, '\0', room) || !*name || strchr(name, '/'))
			return NULL;
		*type = header.d_type;
		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			return name;
	}
	return NULL;
}

static int compare_names(const void *one, const void *other)
{
	return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Each name is stored behind a byte for its type. */
static int names_sort(struct file_names *names)
{
	char *next = names->bytes.data;

	names->items = calloc(names->count + 1, sizeof(*names->items));
	if (!names->items)
		return -ENOMEM;
	for (size_t i = 0; i < names->count; i++) {
		names->items[i] = next + 1;
		next += strlen(next + 1) + 2;
	}
	qsort(names->items, names->count, sizeof(*names->items), compare_names);
	return 0;
}

int servant_list(struct sandbox_files *files, const char *path, size_t limit,
		 struct file_names *names)
{
	AUTO(free) struct batch *batch = malloc(sizeof(*batch));
	long folder =
		batch ? servant_open(files, AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0) : -ENOMEM;
	long size = folder;
	unsigned char type;

	names->bytes.limit = limit;
	while (folder >= 0 && !names->bytes.failed &&
	       (size = batch_read(files, folder, batch)) > 0) {
		for (const char *name; (name = batch_next(batch, &type)); names->count++) {
			buffer_add(&names->bytes, &type, sizeof(type));
			buffer_add(&names->bytes, name, strlen(name) + 1);
		}
	}
	servant_close(files, folder);

	int result = names->bytes.failed ? -E2BIG : outcome(size) ?: names_sort(names);

	if (result < 0)
		file_names_fini(names);
	return result;
}

void file_names_fini(struct file_names *names)
{
	buffer_fini(&names->bytes);
	free(names->items);
	*names = (struct file_names){ 0 };
}

int servant_make_parents(struct sandbox_files *files, const char *path)
{
	AUTO(free) char *above = strdup(path);
	struct stat status;

	if (!above)
		return -ENOMEM;
	for (char *end = above; *end && (end = strchr(end + 1, '/')); *end = '/') {
		*end = '\0';
		/* Looking first keeps calls that were bound to fail out of the audit log. */
		if (servant_stat(files, above, 0, &status) == 0)
			continue;

		int result = outcome(FILES_CALL(files, mkdirat, NUMBER(AT_FDCWD), TEXT(above),
						NUMBER(ACCESSPERMS)));

		if (result < 0 && result != -EEXIST)
			return result;
	}
	return 0;
}

/* -ENOTEMPTY for a folder that must be emptied first. */
static int remove_one(struct sandbox_files *files, long folder, const char *name, bool is_folder)
{
	long result = is_folder ? -EISDIR : FILES_CALL(files, unlinkat, NUMBER(folder), TEXT(name));

	if (result == -EISDIR)
		result = FILES_CALL(files, unlinkat, NUMBER(folder), TEXT(name),
				    NUMBER(AT_REMOVEDIR));
	return result == -ENOENT ? 0 : outcome(result);
}

/* The folders from the top down to the one that is being emptied. No names are kept: after a child
 * has been emptied, its parent is read again from the start. */
struct descent {
	long folders[FILE_TREE_DEPTH_MAX];
	size_t depth;
	struct batch batch;
};

static int descend(struct sandbox_files *files, struct descent *descent, long folder,
		   const char *name)
{
	if (descent->depth == ARRAY_SIZE(descent->folders))
		return -ENAMETOOLONG;

	long child = servant_open(files, (int)folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);

	if (child >= 0)
		descent->folders[descent->depth++] = child;
	return child == -ENOENT ? 0 : outcome(child);
}

static int empty_some(struct sandbox_files *files, struct descent *descent)
{
	long folder = descent->folders[descent->depth - 1];
	long size = outcome(FILES_CALL(files, lseek, NUMBER(folder), NUMBER(0), NUMBER(SEEK_SET)))
			    ?: batch_read(files, folder, &descent->batch);
	bool is_empty = true;
	unsigned char type;

	if (size < 0 && size != -ENOENT)
		return (int)size;
	for (const char *name; size > 0 && (name = batch_next(&descent->batch, &type));
	     is_empty = false) {
		int result = remove_one(files, folder, name, type == DT_DIR);

		if (result < 0)
			return result == -ENOTEMPTY ? descend(files, descent, folder, name)
						    : result;
	}
	if (is_empty)
		servant_close(files, descent->folders[--descent->depth]);
	return 0;
}

int servant_remove(struct sandbox_files *files, const char *path)
{
	int result = remove_one(files, AT_FDCWD, path, false);

	if (result != -ENOTEMPTY)
		return result == -ENOTDIR ? 0 : result;

	AUTO(free) struct descent *descent = calloc(1, sizeof(*descent));

	if (!descent)
		return -ENOMEM;
	result = descend(files, descent, AT_FDCWD, path);
	while (result == 0 && descent->depth)
		result = empty_some(files, descent);
	while (descent->depth)
		servant_close(files, descent->folders[--descent->depth]);
	return result ?: remove_one(files, AT_FDCWD, path, true);
}
