/* Pages in a snapshot's memory files, and finding those that a process has. */
#include "tests/unit/unit.h"

#include "base/auto.h"
#include "base/io.h"
#include "kernel/snapshot_stream.h"
#include "platform/pagemap.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (2 * MIB)

enum {
	GENERATIONS = 12
};

static char contents[SIZE];
static struct error error;

struct saved {
	int state;
	int files[MEMORY_FILES_MAX];
	size_t count;
	uint64_t written;
};

static void read_contents(UNUSED struct snapshot *snapshot, UNUSED const struct page_source *source,
			  char *chunk, size_t size, uint64_t position)
{
	memcpy(chunk, contents + position, size);
}

static struct saved save(const struct saved *parent)
{
	struct saved saved = { .state = memfd_create("state", 0) };
	struct snapshot snapshot = { .error = &error, .state_fd = saved.state };
	int offered[MEMORY_FILES_MAX] = { memfd_create("memory", 0) };

	memcpy(offered + 1, parent->files, parent->count * sizeof(int));
	snapshot_open_memory(&snapshot, offered, parent->count + 1);
	snapshot_read_indexes(&snapshot);
	snapshot_save_pages(&snapshot, &(struct page_source){ "run", read_contents, -1 }, 0, SIZE);
	ck_assert_int_eq(snapshot_finish(&snapshot), 0);
	for (size_t i = 0; i <= parent->count; i++)
		if (!i || snapshot.memory.files[i].used)
			saved.files[snapshot.memory.files[i].number] = offered[i];
	saved.count = snapshot.memory.shared_count + 1;
	saved.written = snapshot.memory.files[0].used;
	return saved;
}

static void check_loads(const struct saved *saved)
{
	static char loaded[SIZE];
	AUTO(buffer_fini) struct buffer state = { 0 };
	AUTO(close) int copy = memfd_create("copy", 0);
	struct snapshot snapshot = { .loading = true, .error = &error };
	struct snapshot_extent extent;

	ck_assert(lseek(saved->state, 0, SEEK_SET) == 0 && io_read_all(saved->state, &state) == 0);
	snapshot.in = reader_of(state.data, state.size);
	snapshot_open_memory(&snapshot, saved->files, saved->count);
	while (snapshot.in.left && !snapshot_has_failed(&snapshot)) {
		SNAPSHOT_FIELD(&snapshot, "run", extent);
		snapshot_copy_extent(&snapshot, &extent, copy);
	}
	ck_assert_int_eq(snapshot_finish(&snapshot), 0);
	ck_assert(ftruncate(copy, SIZE) == 0 && pread(copy, loaded, SIZE, 0) == SIZE);
	ck_assert(memcmp(loaded, contents, SIZE) == 0);
}

static void fill(unsigned *seed)
{
	for (size_t i = 0; i < SIZE; i++)
		contents[i] = (char)rand_r(seed);
}

static char *some_chunk(unsigned *seed)
{
	return contents + rand_r(seed) % (SIZE / SNAPSHOT_CHUNK_SIZE) * SNAPSHOT_CHUNK_SIZE;
}

UNIT_TEST(each_snapshot_of_a_chain_writes_only_what_is_new)
{
	unsigned seed = 1;

	fill(&seed);

	struct saved saved = save(&(struct saved){ 0 });

	ck_assert_uint_eq(saved.written, SIZE);
	for (int generation = 0; generation < GENERATIONS; generation++) {
		char *moved = some_chunk(&seed);

		memmove(some_chunk(&seed), moved, SNAPSHOT_CHUNK_SIZE);
		contents[rand_r(&seed) % SIZE]++;
		saved = save(&saved);
		ck_assert_uint_eq(saved.written, SNAPSHOT_CHUNK_SIZE);
		check_loads(&saved);
	}
}

UNIT_TEST(a_parent_that_has_been_altered_is_not_believed)
{
	unsigned seed = 2;

	fill(&seed);

	struct saved parent = save(&(struct saved){ 0 });

	ck_assert(pwrite(parent.files[0], "altered", strlen("altered"), MIB) > 0);

	struct saved saved = save(&parent);

	ck_assert_uint_eq(saved.written, SNAPSHOT_CHUNK_SIZE);
	check_loads(&saved);
}

UNIT_TEST(memory_that_repeats_itself_stays_one_run)
{
	memset(contents, 'x', SIZE);

	struct saved parent = save(&(struct saved){ 0 });
	struct saved saved = save(&parent);

	ck_assert_uint_eq(saved.written, 0);
	ck_assert_int_eq(lseek(saved.state, 0, SEEK_END), lseek(parent.state, 0, SEEK_END));
	check_loads(&saved);
}

static void count_marked(void *count, uint64_t start, uint64_t end)
{
	for (; start < end; start += PAGE_SIZE, ++*(size_t *)count)
		ck_assert_int_eq(*(const char *)start, 1);
}

UNIT_TEST(both_ways_find_the_pages_that_were_written)
{
	const size_t pages = 3000;
	AUTO(close) int pagemap = open("/proc/self/pagemap", O_RDONLY);
	char *memory = mmap(NULL, pages * PAGE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t start = (uintptr_t)memory, end = start + pages * PAGE_SIZE;
	size_t scanned = 0, read = 0;

	madvise(memory, pages * PAGE_SIZE, MADV_NOHUGEPAGE);
	for (size_t page = 0; page < pages; page += 3)
		memory[page * PAGE_SIZE] = 1;
	ck_assert_int_eq(pagemap_for_each_own(pagemap, start, end, count_marked, &scanned), 0);
	ck_assert_int_eq(pagemap_read_each_own(pagemap, start, end, count_marked, &read), 0);
	ck_assert_uint_eq(scanned, pages / 3);
	ck_assert_uint_eq(read, pages / 3);
}
