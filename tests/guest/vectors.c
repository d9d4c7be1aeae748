/* Reads and writes in several parts, and the calls that flush them. */
#include "tests/guest/harness.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/uio.h>

static const struct iovec parts[] = { { "one", 3 }, { NULL, 0 }, { "two", 3 } };

static int open_new_file(void)
{
	return CHECK_OK(open("file", O_RDWR | O_CREAT, 0600));
}

TEST(parts_are_written_in_order)
{
	int fd = open_new_file();

	CHECK_EQ(writev(fd, parts, 3), 6);
	CHECK_EQ(pwritev(fd, parts, 3, 4), 6);
	CHECK_STR(read_file("file"), "onetonetwo");
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 6);
	CHECK_EQ(writev(fd, NULL, 0), 0);
}

TEST(bad_vectors_are_refused)
{
	static struct iovec many[IOV_MAX + 1];
	int fd = open_new_file();
	int ends[2];

	CHECK_OK(pipe(ends));
	CHECK_ERRNO(writev(fd, many, IOV_MAX + 1), EINVAL);
	CHECK_ERRNO(writev(fd, bad_pointer, 1), EFAULT);
	CHECK_ERRNO(writev(fd, &(struct iovec){ "x", -1 }, 1), EINVAL);
	CHECK_ERRNO(writev(fd, &(struct iovec){ bad_pointer, 1 }, 1), EFAULT);
	CHECK_ERRNO(writev(ends[0], parts, 3), EBADF);
	CHECK_ERRNO(pwritev(ends[1], parts, 3, 0), ESPIPE);
	CHECK_ERRNO(pwritev(fd, parts, 3, -1), EINVAL);
}

TEST(preadv2_moves_the_position_only_without_an_offset)
{
	char first[3] = "", second[4] = "";
	const struct iovec into[] = { { first, 2 }, { second, 3 } };
	int fd = open_new_file();

	write_file("file", "abcdefgh");
	CHECK_EQ(preadv2(fd, into, 2, 4, 0), 4);
	CHECK(!strcmp(first, "ef") && !strcmp(second, "gh"));
	CHECK_EQ(preadv2(fd, into, 2, -1, 0), 5);
	CHECK_STR(second, "cde");
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 5);
	CHECK_ERRNO(preadv2(fd, into, 2, -2, 0), EINVAL);
	CHECK_ERRNO(preadv2(fd, into, 2, 0, 1 << 30), EOPNOTSUPP);
}

TEST(only_files_can_be_flushed)
{
	int fd = open_new_file();
	int ends[2];

	CHECK_OK(pipe(ends));
	CHECK_EQ(writev(fd, parts, 3), 6);
	CHECK_OK(fdatasync(fd));
	CHECK_OK(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
	CHECK_ERRNO(fdatasync(ends[1]), EINVAL);
	CHECK_ERRNO(sync_file_range(ends[1], 0, 0, 0), ESPIPE);
	CHECK_ERRNO(sync_file_range(fd, -1, 0, 0), EINVAL);
	CHECK_ERRNO(sync_file_range(fd, 0, 0, 8), EINVAL);
	CHECK_OK(syncfs(CHECK_OK(memfd_create("file", 0))));
	CHECK_ERRNO(syncfs(open("file", O_PATH)), EBADF);
}

TEST(sync_keeps_what_was_written)
{
	if (!in_sandbox() || !strcmp(getenv("PLACE") ?: "", "notify"))
		test_skip("here it would wait for the whole of the host's disk");
	write_file("file", "kept");
	CHECK_EQ(syscall(SYS_sync), 0);
	CHECK_STR(read_file("file"), "kept");
}
