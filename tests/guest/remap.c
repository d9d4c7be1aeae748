/* Moving and locking memory, and writing another process's. */
#include "tests/guest/harness.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#define PAGE 4096L

static char *map_pages(int count)
{
	return (char *)CHECK_OK(mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static long locked_kib(void)
{
	return atol(strstr(read_file("/proc/self/status"), "VmLck:") + strlen("VmLck:"));
}

TEST(a_mapping_grows_in_place_or_moves_with_leave)
{
	char *old = map_pages(3);

	old[0] = 'x';
	CHECK_OK(munmap(old + PAGE, PAGE));
	CHECK_EQ(mremap(old, PAGE, 2 * PAGE, 0), old);
	CHECK_OK(mprotect(old + 2 * PAGE, PAGE, PROT_NONE));
	CHECK_ERRNO(mremap(old, 2 * PAGE, 3 * PAGE, 0), ENOMEM);

	char *moved = (char *)CHECK_OK(mremap(old, 2 * PAGE, 64 * PAGE, MREMAP_MAYMOVE));
	CHECK(moved != old && moved[0] == 'x' && moved[63 * PAGE] == 0);
	CHECK_ERRNO(msync(old, PAGE, MS_ASYNC), ENOMEM);
	CHECK_EQ(mremap(moved, 64 * PAGE, PAGE, 0), moved);
	CHECK_ERRNO(msync(moved + PAGE, PAGE, MS_ASYNC), ENOMEM);
}

TEST(a_fixed_move_replaces_its_target)
{
	char *from = map_pages(1), *to = map_pages(1);

	*from = 'f';
	*to = 't';
	CHECK_ERRNO(mremap(from, PAGE, PAGE, MREMAP_FIXED, to), EINVAL);
	CHECK_ERRNO(mremap(from + 1, PAGE, PAGE, 0), EINVAL);
	CHECK_ERRNO(mremap(from, PAGE, 0, 0), EINVAL);
	CHECK_EQ(mremap(from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
	CHECK_EQ(*to, 'f');
	CHECK_ERRNO(mremap(from, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
}

TEST(a_grown_mapping_shows_more_of_its_file)
{
	int fd = CHECK_OK(open("file", O_RDWR | O_CREAT, 0600));

	CHECK_EQ(pwrite(fd, "ab", 2, PAGE), 2);

	char *map = (char *)CHECK_OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
	map = (char *)CHECK_OK(mremap(map, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
	map[PAGE + 1] = 'c';
	CHECK_EQ(pread(fd, map, 2, PAGE), 2);
	CHECK_STR(map, "ac");
}

TEST(locked_pages_are_counted)
{
	char *map = map_pages(3);

	CHECK_OK(mlock2(map + 1, PAGE, MLOCK_ONFAULT));
	CHECK_EQ(locked_kib(), 8);
	CHECK_OK(munlock(map, 1));
	CHECK_EQ(locked_kib(), 4);
	CHECK_OK(munlockall());
	CHECK_EQ(locked_kib(), 0);
	CHECK_ERRNO(mlock2(map, PAGE, 2), EINVAL);
	CHECK_OK(munmap(map, PAGE));
	CHECK_ERRNO(munlock(map, PAGE), ENOMEM);
}

/* Whether a new page is in memory before it is touched. */
static bool comes_resident(void)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char resident;

	CHECK_OK(mincore(page, 1, &resident));
	return resident & 1;
}

TEST(mlockall_covers_later_mappings)
{
	CHECK_OK(setuid(1));
	CHECK(!comes_resident());
	CHECK_OK(mlockall(MCL_FUTURE));
	CHECK(comes_resident());

	pid_t child = CHECK_OK(fork());
	if (child == 0)
		_exit(comes_resident());
	CHECK_EQ(child_status(child), 0);
	CHECK_OK(munlockall());
	CHECK(!comes_resident());
}

TEST(mlockall_keeps_to_the_limit)
{
	CHECK_ERRNO(mlockall(0), EINVAL);
	CHECK_ERRNO(mlockall(MCL_ONFAULT), EINVAL);
	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ PAGE, PAGE }));
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(mlockall(MCL_CURRENT), ENOMEM);
	CHECK_EQ(locked_kib(), 0);
	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }));
	CHECK_ERRNO(mlockall(MCL_CURRENT), EPERM);
}

TEST(a_write_to_a_child_stops_at_a_read_only_page)
{
	char *map = map_pages(2);
	struct iovec local = { "abcd", 4 };
	struct iovec remote[] = { { map, 2 }, { map + PAGE, 2 } };
	int go[2];

	CHECK(pipe(go) == 0 && mprotect(map + PAGE, PAGE, PROT_READ) == 0);

	pid_t child = CHECK_OK(fork());
	if (!child)
		_exit(read(go[0], map + 8, 1) == 1 && !strcmp(map, "ab") ? 0 : 1);
	CHECK_EQ(process_vm_writev(child, &local, 1, remote, 2, 0), 2);
	CHECK_ERRNO(process_vm_writev(child, &local, 1, remote + 1, 1, 0), EFAULT);
	CHECK_ERRNO(process_vm_writev(child, &local, 1, remote, 1, 1), EINVAL);
	CHECK_EQ(write(go[1], "", 1), 1);
	CHECK(child_status(child) == 0 && *map == 0);
}
