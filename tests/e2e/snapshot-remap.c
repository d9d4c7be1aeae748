/* Memory that was filled before a checkpoint is remapped after the restore, while another thread
 * writes to it. On Linux, where GO_FILE exists from the start, it prints the same. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096L
#define SIZE (8L << 20)
#define FILLING 0x5a

#define EXPECT(condition) \
	((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

static atomic_long writes;
static atomic_bool stop;

/* Filled at both ends, with a gap between that a snapshot leaves out, and room to grow. */
static char *make_block(void)
{
	char *block =
		mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT(block != MAP_FAILED && mprotect(block + SIZE, SIZE, PROT_NONE) == 0);
	memset(block + sizeof(long), FILLING, SIZE / 4);
	memset(block + SIZE - PAGE, FILLING, PAGE);
	return block;
}

static bool is_intact(const char *block)
{
	return block[PAGE] == FILLING && block[SIZE / 2] == 0 && block[SIZE - 1] == FILLING;
}

static void *count(void *block)
{
	for (; !stop; writes++)
		++*(volatile long *)block;
	return NULL;
}

static void resize_in_place(char *block)
{
	EXPECT(mremap(block, SIZE, 2 * SIZE, 0) == MAP_FAILED && errno == ENOMEM);
	munmap(block + SIZE, SIZE);
	EXPECT(mremap(block, SIZE, 2 * SIZE, 0) == block && block[SIZE] == 0);
	EXPECT(mremap(block, 2 * SIZE, SIZE, 0) == block && is_intact(block));
	EXPECT(msync(block + SIZE, PAGE, MS_ASYNC) < 0);
}

static void wipe_on_fork(char *block)
{
	EXPECT(madvise(block, SIZE, MADV_WIPEONFORK) == 0 && is_intact(block));
}

static void beside_a_writer(char *block, void (*change)(char *block))
{
	pthread_t other;

	writes = 0;
	stop = false;
	EXPECT(pthread_create(&other, NULL, count, block) == 0);
	while (!writes)
		usleep(1000);
	change(block);
	stop = true;
	pthread_join(other, NULL);
	EXPECT(*(long *)block == writes);
}

static void move_about(char *block, char *elsewhere)
{
	char *moved = mremap(block, SIZE, 2 * SIZE, MREMAP_MAYMOVE);

	EXPECT(moved != MAP_FAILED && moved != block && is_intact(moved) && moved[SIZE] == 0);
	EXPECT(mremap(moved, SIZE, SIZE, MREMAP_FIXED, elsewhere) == MAP_FAILED && errno == EINVAL);
	EXPECT(mremap(moved, 0, SIZE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EINVAL);
	EXPECT(mremap(moved, 2 * SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) ==
	       elsewhere);
	EXPECT(is_intact(elsewhere) && msync(moved, PAGE, MS_ASYNC) < 0);
	moved = mremap(elsewhere, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
	EXPECT(moved != MAP_FAILED && is_intact(moved) && elsewhere[PAGE] == 0);
	EXPECT(madvise(moved, SIZE, MADV_DONTNEED) == 0 && moved[PAGE] == 0 &&
	       moved[SIZE - 1] == 0);
	EXPECT(mremap(moved, SIZE, 4 * SIZE, MREMAP_MAYMOVE) != MAP_FAILED);
}

/* snapshot-remap READY_FILE GO_FILE */
int main(int argc, char **argv)
{
	char *blocks[] = { make_block(), make_block(), make_block(), make_block() };
	char *wiped = make_block();
	/* With the file there from the start, this is a run on Linux, with no restore. */
	char kept = argc == 3 && access(argv[2], F_OK) == 0 ? FILLING : 0;

	EXPECT(madvise(wiped, SIZE, MADV_WIPEONFORK) == 0);
	EXPECT(argc == 3 && close(creat(argv[1], 0600)) == 0);
	while (access(argv[2], F_OK) < 0)
		usleep(10000);
	EXPECT(wiped[PAGE] == kept && wiped[SIZE - 1] == kept);
	beside_a_writer(blocks[0], resize_in_place);
	beside_a_writer(blocks[1], wipe_on_fork);
	move_about(blocks[2], blocks[3]);
	puts("all kept");
	return 0;
}
