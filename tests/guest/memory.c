/* Mappings, the break, and the entries that are refused. */
#include "tests/guest/harness.h"

#include <asm/prctl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>

enum {
	PAGE = 4096,
	READ_WRITE = PROT_READ | PROT_WRITE
};

static char *map(size_t size, int prot, int flags, int fd)
{
	return (char *)CHECK_OK(
		mmap(NULL, size, prot, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0));
}

TEST(shared_mappings_agree_with_the_file_and_private_ones_do_not)
{
	write_file("file", "abc");

	int fd = CHECK_OK(open("file", O_RDWR));
	char *shared = map(PAGE, READ_WRITE, MAP_SHARED, fd);
	char *private = map(PAGE, READ_WRITE, MAP_PRIVATE, fd);

	private[0] = 'p';
	shared[1] = 's';
	CHECK_EQ(pwrite(fd, "w", 1, 2), 1);
	CHECK_OK(msync(shared, PAGE, MS_SYNC));
	CHECK_STR(read_file("file"), "asw");
	CHECK_STR(shared, "asw");
	CHECK_STR(private, "pbc");
}

TEST(a_mapping_has_no_more_rights_than_its_descriptor)
{
	write_file("file", "abc");

	int fd = CHECK_OK(open("file", O_RDONLY));
	CHECK_ERRNO(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0), EACCES);
	CHECK_ERRNO(mprotect(map(PAGE, PROT_READ, MAP_SHARED, fd), PAGE, READ_WRITE), EACCES);
	CHECK_ERRNO(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open("file", O_WRONLY), 0), EACCES);
}

TEST(mmap_checks_its_arguments)
{
	char *page = map(PAGE, PROT_READ, MAP_SHARED, -1);

	CHECK_ERRNO(mmap(NULL, 0, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, 99, 0), EBADF);
	CHECK_ERRNO(mmap(page, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
			 -1, 0),
		    EEXIST);
}

TEST(fork_honours_sharing_and_advice)
{
	char *shared = map(PAGE, READ_WRITE, MAP_SHARED, -1);
	char *wiped = map(PAGE, READ_WRITE, MAP_PRIVATE, -1);

	*wiped = 1;
	CHECK_OK(madvise(wiped, PAGE, MADV_WIPEONFORK));

	pid_t child = CHECK_OK(fork());
	if (!child) {
		*shared = 5;
		_exit(*wiped);
	}
	CHECK_EQ(child_status(child), 0);
	CHECK_EQ(*shared, 5);
}

TEST(advice_and_residency_follow_the_pages)
{
	char *pages = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, -1);
	unsigned char resident[2];

	pages[PAGE] = 1;
	CHECK_OK(mincore(pages, 2 * PAGE, resident));
	CHECK(!(resident[0] & 1) && (resident[1] & 1));
	CHECK_OK(madvise(pages, 2 * PAGE, MADV_DONTNEED));
	CHECK_EQ(pages[PAGE], 0);
	CHECK_ERRNO(madvise(pages, PAGE, 999), EINVAL);
	CHECK_OK(munmap(pages, 2 * PAGE));
	CHECK_ERRNO(madvise(pages, PAGE, MADV_WILLNEED), ENOMEM);
	CHECK_ERRNO(mlock(pages, PAGE), ENOMEM);
}

TEST(the_break_grows_and_shrinks)
{
	char *start = sbrk(0);

	CHECK(sbrk(4 * PAGE) == start);
	start[2 * PAGE] = 1;
	CHECK_OK(brk(start));
	CHECK(sbrk(4 * PAGE) == start);
	CHECK_EQ(start[2 * PAGE], 0);
	CHECK_EQ(syscall(SYS_brk, 1), start + 4 * PAGE);
}

static long __attribute__((noinline)) read_into_untouched_stack(int fd)
{
	char buffer[2 << 20];

	return read(fd, buffer, PAGE);
}

TEST(a_call_can_write_to_stack_that_was_never_touched)
{
	CHECK_EQ(read_into_untouched_stack(CHECK_OK(open("/dev/zero", O_RDONLY))), PAGE);
}

TEST(a_program_may_use_the_gs_base)
{
	static long word = 42;
	long seen;

	for (int i = 0; i < 2000; i++)
		getppid();
	CHECK_OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &seen));
	CHECK_EQ(seen, 0);
	CHECK_OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
	for (int i = 0; i < 2000; i++)
		CHECK(getppid() > 0);
	__asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
	CHECK_EQ(seen, 42);
}

TEST(generated_code_is_left_as_it_was_written)
{
	static const unsigned char code[] = { 0xb8, SYS_getpid, 0, 0, 0, 0x0f, 0x05, 0xc3 };
	char *page = map(PAGE, READ_WRITE | PROT_EXEC, MAP_PRIVATE, -1);

	memcpy(page, code, sizeof(code));
	for (int i = 0; i < 1000; i++)
		CHECK_EQ(((long (*)(void))page)(), getpid());
	CHECK(memcmp(page, code, sizeof(code)) == 0);
}

TEST(the_vsyscall_page_tells_the_time)
{
	if (!strstr(read_file("/proc/self/maps"), "[vsyscall]"))
		test_skip("this host has no vsyscall page");
	CHECK(labs(((long (*)(void *))0xffffffffff600400)(NULL)-time(NULL)) < 60);
}

TEST(other_entries_and_unknown_numbers_give_enosys)
{
	long result = 20; /* getpid, on i386 */

	CHECK_ERRNO(syscall(1000), ENOSYS);
	CHECK_ERRNO(syscall(0x10000 | SYS_getpid), ENOSYS);
	if (!in_sandbox())
		return;
	CHECK_ERRNO(syscall(0x40000000 | SYS_getpid), ENOSYS);

	pid_t child = CHECK_OK(fork());
	if (!child) {
		__asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11");
		_exit(result != -ENOSYS);
	}

	int status = child_status(child);
	CHECK(status == 0 ||
	      status == 128 + SIGSEGV); /* the latter where the host has no such entry */
}

enum {
	RACED_FILES = 40
};
static char *raced;
static _Atomic int raced_count;

static void *map_each_file(void *unused)
{
	for (; raced_count < RACED_FILES; raced_count++) {
		int fd = CHECK_OK(memfd_create("raced", 0));

		CHECK_OK(mmap(raced + raced_count * PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED,
			      fd, 0));
		CHECK_OK(close(fd));
	}
	return unused;
}

TEST(a_child_knows_a_file_that_was_being_mapped_as_it_was_forked)
{
	pthread_t thread;

	raced = mmap(NULL, RACED_FILES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK_EQ(pthread_create(&thread, NULL, map_each_file, NULL), 0);
	while (raced_count < RACED_FILES) {
		if (CHECK_OK(fork()) > 0)
			continue;
		for (const char *line = read_file("/proc/self/maps");
		     (line = strstr(line, " r--s ")); line++)
			CHECK(memmem(line, strcspn(line, "\n"), "raced", strlen("raced")));
		_exit(0);
	}
	CHECK_EQ(pthread_join(thread, NULL), 0);
	for (int status; wait(&status) > 0;)
		CHECK_EQ(status, 0);
}
