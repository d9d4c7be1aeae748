/* A table is an array of files and two bitmaps, open and close-on-exec. A third bitmap, with a bit
 * for each full word of the first, keeps the search for the lowest free slot short. */
#include "vfs/fdtable.h"

#include <fcntl.h>
#include <string.h>

#include "kernel/charge.h"
#include "kernel/task.h"
#include "vfs/file.h"
#include "vfs/lock.h"
#include "vfs/window.h"

#define WORD_BITS 64
#define ALL_BITS UINT64_MAX

struct fdtable {
	unsigned references;
	int capacity; /* a power of two, and at least WORD_BITS */
	struct file **files; /* the bitmaps follow, in the same allocation */
	uint64_t *open, *cloexec, *full;
};

static size_t words_for(size_t bits)
{
	return (bits + WORD_BITS - 1) / WORD_BITS;
}

static void assign_bit(uint64_t *map, int index, bool value)
{
	map[index / WORD_BITS] &= ~(UINT64_C(1) << index % WORD_BITS);
	map[index / WORD_BITS] |= (uint64_t)value << index % WORD_BITS;
}

/* The first bit from `from` on that differs from those of `skip`, or `size` if none does. */
static int find_bit(const uint64_t *map, int size, int from, uint64_t skip)
{
	while (from < size) {
		uint64_t word = (map[from / WORD_BITS] ^ skip) >> from % WORD_BITS;

		if (word)
			return MIN(from + __builtin_ctzll(word), size);
		from += WORD_BITS - from % WORD_BITS;
	}
	return size;
}

/* Gives `table` new storage for descriptors up to `highest`, filled from `source`. */
static int take_storage(struct fdtable *table, const struct fdtable *source, int highest)
{
	struct fdtable made = { .references = table->references, .capacity = WORD_BITS };

	while (made.capacity <= highest)
		made.capacity *= 2;

	size_t words = words_for(made.capacity);
	size_t kept = MIN(made.capacity, source->capacity);

	made.files = charged_alloc(made.capacity * sizeof(struct file *) +
				   (2 * words + words_for(words)) * sizeof(uint64_t));
	if (!made.files)
		return -ENOMEM;
	made.open = (uint64_t *)(made.files + made.capacity);
	made.cloexec = made.open + words;
	made.full = made.cloexec + words;

	for (size_t word = 0; word < words_for(kept); word++) {
		made.open[word] = source->open[word];
		made.cloexec[word] = source->cloexec[word];
		assign_bit(made.full, (int)word, made.open[word] == ALL_BITS);
	}
	if (kept)
		memcpy(made.files, source->files, kept * sizeof(struct file *));
	charged_free(table->files);
	*table = made;
	return 0;
}

static int highest_open(const struct fdtable *table)
{
	for (int word = table->capacity / WORD_BITS - 1; word >= 0; word--)
		if (table->open[word])
			return (word + 1) * WORD_BITS - 1 - __builtin_clzll(table->open[word]);
	return 0;
}

struct fdtable *fdtable_copy(const struct fdtable *table)
{
	struct fdtable *copy = charged_alloc(sizeof(*copy));

	window_recall_from(table, WINDOW_ANY_FD);
	if (!copy || take_storage(copy, table, highest_open(table)) < 0) {
		charged_free(copy);
		return NULL;
	}
	copy->references = 1;
	for (int fd = fdtable_next(copy, 0); fd >= 0; fd = fdtable_next(copy, fd + 1))
		file_get(copy->files[fd]);
	return copy;
}

struct fdtable *fdtable_new(void)
{
	static const struct fdtable empty;

	return fdtable_copy(&empty);
}

struct fdtable *fdtable_share(struct fdtable *table)
{
	table->references++;
	return table;
}

void fdtable_put(struct fdtable *table)
{
	if (!table || --table->references > 0)
		return;
	for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1))
		fdtable_close(table, fd);
	charged_free(table->files);
	charged_free(table);
}

int fdtable_unshare(struct fdtable **table)
{
	if ((*table)->references == 1)
		return 0;

	struct fdtable *copy = fdtable_copy(*table);

	if (!copy)
		return -ENOMEM;
	fdtable_put(*table);
	*table = copy;
	return 0;
}

struct file *fdtable_peek(const struct fdtable *table, int fd)
{
	if (fd < 0 || fd >= table->capacity)
		return NULL;
	window_recall_from(table, fd);
	return table->files[fd];
}

struct file *fdtable_get_any(struct fdtable *table, int fd)
{
	struct file *file = fdtable_peek(table, fd);

	return file ? file_get(file) : NULL;
}

struct file *fdtable_get(struct fdtable *table, int fd)
{
	struct file *file = fdtable_peek(table, fd);

	return file && !(file->flags & O_PATH) ? file_get(file) : NULL;
}

/* May lie beyond the table's capacity. */
static int lowest_free(const struct fdtable *table, int from)
{
	window_recall_from(table, WINDOW_CLOSED_FDS);

	int word_end = MIN((int)align_up(from + 1, WORD_BITS), table->capacity);
	int fd = find_bit(table->open, word_end, from, ALL_BITS);

	if (fd < word_end)
		return fd;

	int word = find_bit(table->full, table->capacity / WORD_BITS, fd / WORD_BITS, ALL_BITS);

	return MAX(from, find_bit(table->open, table->capacity, word * WORD_BITS, ALL_BITS));
}

/* Takes over the caller's reference to `file`, which may be NULL, and closes what was there. */
static void set_slot(struct fdtable *table, int fd, struct file *file, bool cloexec)
{
	struct file *old = table->files[fd];

	table->files[fd] = file;
	assign_bit(table->open, fd, file != NULL);
	assign_bit(table->cloexec, fd, cloexec);
	assign_bit(table->full, fd / WORD_BITS, table->open[fd / WORD_BITS] == ALL_BITS);
	if (old)
		lock_descriptor_closed(old, table);
	file_put(old);
}

int fdtable_replace(struct fdtable *table, int fd, struct file *file, bool cloexec)
{
	if (fd < 0 || fd >= FDTABLE_MAX)
		return -EBADF;
	if (fd >= table->capacity && take_storage(table, table, fd) < 0)
		return -ENOMEM;
	window_recall_from(table, fd);
	set_slot(table, fd, file_get(file), cloexec);
	return fd;
}

int fd_limit(const struct task *task)
{
	return (int)MIN(task_rlimit(task, RLIMIT_NOFILE), FDTABLE_MAX);
}

int fd_install_from(struct task *task, struct file *file, int lowest, bool cloexec)
{
	if (lowest < 0 || lowest >= FDTABLE_MAX)
		return -EINVAL;

	int fd = lowest_free(task->fds, lowest);

	return fd < fd_limit(task) ? fdtable_replace(task->fds, fd, file, cloexec) : -EMFILE;
}

int fd_install(struct task *task, struct file *file, bool cloexec)
{
	return fd_install_from(task, file, 0, cloexec);
}

int fd_check_room(struct task *task)
{
	return lowest_free(task->fds, 0) < fd_limit(task) ? 0 : -EMFILE;
}

int fdtable_close(struct fdtable *table, int fd)
{
	if (!fdtable_peek(table, fd))
		return -EBADF;
	set_slot(table, fd, NULL, false);
	return 0;
}

void fdtable_close_on_exec(struct fdtable *table)
{
	for (int fd = 0; (fd = find_bit(table->cloexec, table->capacity, fd, 0)) < table->capacity;)
		fdtable_close(table, fd++);
}

int fdtable_cloexec(const struct fdtable *table, int fd)
{
	if (!fdtable_peek(table, fd))
		return -EBADF;
	return (int)(table->cloexec[fd / WORD_BITS] >> fd % WORD_BITS & 1);
}

int fdtable_set_cloexec(struct fdtable *table, int fd, bool cloexec)
{
	if (!fdtable_peek(table, fd))
		return -EBADF;
	assign_bit(table->cloexec, fd, cloexec);
	return 0;
}

int fdtable_next(const struct fdtable *table, int fd)
{
	window_recall_from(table, WINDOW_ANY_FD);
	fd = find_bit(table->open, table->capacity, MAX(fd, 0), 0);
	return fd < table->capacity ? fd : -1;
}

int fdtable_capacity(const struct fdtable *table)
{
	return table->capacity;
}
