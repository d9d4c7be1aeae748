/* Calls that move much data: others run meanwhile, and yet each is as atomic as on Linux. */
#include "tests/guest/harness.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/time.h>
#include <sys/uio.h>

enum {
	MIB = 1 << 20,
	LONG = 16 * MIB,
	RECORD = 2 * MIB + 1,
	WRITERS = 3,
	ROUNDS = 4,
	UNTOUCHED = -1,
};

static char *filled(size_t size, int byte)
{
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(bytes != MAP_FAILED);
	return memset(bytes, byte, size);
}

static int open_file(int flags)
{
	return CHECK_OK(open("file", O_RDWR | O_CREAT | flags, S_IRUSR | S_IWUSR));
}

static off_t size_of(int fd)
{
	struct stat status;

	CHECK_OK(fstat(fd, &status));
	return status.st_size;
}

/* The file must consist of records that are each one writer's. */
static void check_records(int fd, int count)
{
	static char record[RECORD];

	CHECK_EQ(size_of(fd), (off_t)count * RECORD);
	for (off_t i = 0; i < count; i++) {
		CHECK_EQ(pread(fd, record, RECORD, i * RECORD), RECORD);
		CHECK(record[0] != 0 && memcmp(record, record + 1, RECORD - 1) == 0);
	}
}

static void race(int fd, void (*writer)(int fd, const char *record))
{
	int start[2];
	char byte;

	CHECK_OK(pipe(start));
	for (int i = 0; i < WRITERS; i++) {
		if (CHECK_OK(fork()) > 0)
			continue;

		const char *record = filled(RECORD, 'a' + i);
		CHECK_OK(close(start[1]));
		CHECK_EQ(read(start[0], &byte, 1), 0);
		for (int round = 0; round < ROUNDS; round++)
			writer(fd, record);
		_exit(0);
	}
	CHECK_OK(close(start[1]));
	for (int status; wait(&status) > 0;)
		CHECK_EQ(status, 0);
}

static void write_at_shared_offset(int fd, const char *record)
{
	CHECK_EQ(write(fd, record, RECORD), RECORD);
}

static void append(int unused, const char *record)
{
	(void)unused;
	write_at_shared_offset(open_file(O_APPEND), record);
}

static void overwrite(int fd, const char *record)
{
	CHECK_EQ(pwrite(fd, record, RECORD, 0), RECORD);
}

static void truncate_and_overwrite(int fd, const char *record)
{
	CHECK_OK(ftruncate(fd, 0));
	overwrite(fd, record);
}

TEST(appends_do_not_interleave)
{
	int fd = open_file(0);

	race(fd, append);
	check_records(fd, WRITERS * ROUNDS);
}

TEST(writes_at_a_shared_offset_do_not_interleave)
{
	int fd = open_file(0);

	race(fd, write_at_shared_offset);
	check_records(fd, WRITERS * ROUNDS);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), size_of(fd));
}

TEST(a_truncation_comes_before_a_write_or_after_it)
{
	int fd = open_file(0);
	const char *record = filled(RECORD, 'z');

	race(fd, truncate_and_overwrite);
	check_records(fd, 1);

	for (int round = 0; round < ROUNDS; round++) {
		CHECK_OK(ftruncate(fd, 0));

		pid_t child = CHECK_OK(fork());
		if (child == 0) {
			overwrite(fd, record);
			_exit(0);
		}
		while (size_of(fd) == 0)
			continue;
		CHECK_OK(ftruncate(fd, 0));
		CHECK_EQ(child_status(child), 0);
		CHECK_EQ(size_of(fd), 0);
	}
}

static void on_alarm(int signo)
{
	(void)signo;
}

TEST(a_handled_signal_does_not_shorten_a_files_transfer)
{
	const struct itimerval often = { { .tv_usec = 1000 }, { .tv_usec = 1000 } };
	char *bytes = filled(LONG, 'a');
	int fd = open_file(0);

	CHECK_OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL));
	CHECK_OK(setitimer(ITIMER_REAL, &often, NULL));
	CHECK_EQ(write(fd, bytes, LONG), LONG);
	CHECK_EQ(pread(fd, bytes, LONG, 0), LONG);
}

TEST(a_write_that_reaches_the_size_limit_is_short_and_raises_no_signal)
{
	CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MIB, MIB }));
	CHECK_EQ(write(open_file(0), filled(RECORD, 'a'), RECORD), MIB);
}

TEST(a_fault_in_the_middle_keeps_what_came_before)
{
	char *bytes = filled(RECORD, 'a');
	int fd = open_file(0);

	CHECK_OK(mprotect(bytes + MIB, MIB, PROT_NONE));
	CHECK_EQ(write(fd, bytes, RECORD), MIB);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), MIB);
}

/* Has a child repeat `fill` until a call of ours both begins and ends within one of its. How long
 * that takes is up to the scheduler; a kernel that finishes each fill first never gets there. */
static void check_served_during(void (*fill)(int source, char *bytes), int source)
{
	char *bytes = filled(LONG, UNTOUCHED);
	volatile int64_t *first = (int64_t *)bytes, *last = (int64_t *)(bytes + LONG) - 1;
	atomic_int *round = (atomic_int *)filled(sizeof(*round), 0);
	pid_t child = CHECK_OK(fork());

	if (child == 0) {
		for (;;) {
			*first = UNTOUCHED;
			++*round;
			*last = UNTOUCHED;
			fill(source, bytes);
		}
	}
	for (bool served = false; !served;) {
		int before = *round;
		bool has_begun = *first != UNTOUCHED;

		CHECK_OK(access(".", F_OK));
		served = has_begun && *last == UNTOUCHED && *round == before;
	}
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQ(child_status(child), 128 + SIGKILL);
}

static void fill_by_read(int source, char *bytes)
{
	CHECK_EQ(pread(source, bytes, LONG, 0), LONG);
}

static void fill_by_getrandom(int unused, char *bytes)
{
	(void)unused;
	CHECK_EQ(getrandom(bytes, LONG, 0), LONG);
}

static char zeroes[LONG];

static void fill_from_memory_file(int source, char *bytes)
{
	CHECK_EQ(pread(source, bytes, LONG, (off_t)zeroes), LONG);
}

static void fill_from_process(int unused, char *bytes)
{
	(void)unused;
	CHECK_EQ(process_vm_readv(getpid(), &(struct iovec){ bytes, LONG }, 1,
				  &(struct iovec){ zeroes, LONG }, 1, 0),
		 LONG);
}

TEST(others_are_served_during_a_read)
{
	int fd = open_file(0);

	CHECK_EQ(write(fd, zeroes, LONG), LONG);
	check_served_during(fill_by_read, fd);
	check_served_during(fill_by_read, CHECK_OK(open("/dev/zero", O_RDONLY)));
	check_served_during(fill_by_getrandom, -1);
	check_served_during(fill_from_process, -1);
	check_served_during(fill_from_memory_file, CHECK_OK(open("/proc/self/mem", O_RDONLY)));
}

static void check_seen_growing(void (*grow)(int fd, int source), int source)
{
	int fd = open_file(O_TRUNC);
	pid_t child = CHECK_OK(fork());

	if (child == 0)
		for (;;)
			grow(open_file(O_TRUNC), source);
	while (size_of(fd) % LONG == 0)
		continue;
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQ(child_status(child), 128 + SIGKILL);
}

static void grow_by_write(int fd, int unused)
{
	(void)unused;
	CHECK_EQ(write(fd, zeroes, LONG), LONG);
	CHECK_OK(close(fd));
}

static void grow_by_sendfile(int fd, int source)
{
	CHECK_EQ(sendfile(fd, source, &(off_t){ 0 }, LONG), LONG);
	CHECK_OK(close(fd));
}

TEST(others_are_served_during_a_write)
{
	int source = CHECK_OK(memfd_create("source", 0));

	CHECK_OK(ftruncate(source, LONG));
	check_seen_growing(grow_by_write, -1);
	check_seen_growing(grow_by_sendfile, source);
}

TEST(a_large_file_is_allocated_punched_cut_and_removed)
{
	int fd = open_file(0);
	struct stat status;

	CHECK_OK(fallocate(fd, 0, 0, LONG));
	CHECK_OK(fstat(fd, &status));
	CHECK(status.st_size == LONG && status.st_blocks * S_BLKSIZE >= LONG);
	CHECK_OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LONG / 2));
	CHECK_OK(fstat(fd, &status));
	CHECK(status.st_size == LONG && status.st_blocks * S_BLKSIZE < LONG);
	CHECK_OK(ftruncate(fd, LONG - MIB));
	CHECK_OK(unlink("file"));
	CHECK_EQ(size_of(fd), LONG - MIB);
	CHECK_OK(close(fd));
}
