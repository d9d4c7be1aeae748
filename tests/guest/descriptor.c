/* Descriptor tables, fcntl, the read and write family, and the memory devices. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "tests/guest/readiness.h"

static int file_with(const char *text, int flags)
{
	write_file("file", text);
	return (int)CHECK_OK(open("file", flags));
}

TEST(lowest_free_number_is_used)
{
	CHECK_OK(close_range(3, ~0u, 0));

	int first = (int)CHECK_OK(dup(0));

	for (int fd = first + 1; fd < 600; fd++)
		CHECK_EQ(dup(0), fd);
	for (int fd = 599; fd > first; fd -= 63)
		CHECK_OK(close(fd));
	for (int fd = 599 % 63; fd < 600; fd += 63)
		CHECK_EQ(dup(0), fd);
	CHECK_EQ(fcntl(0, F_DUPFD, 70), 600);
	CHECK_EQ(fcntl(0, F_DUPFD, 1000), 1000);
}

TEST(limit_holds_for_every_way_to_duplicate)
{
	int fds[2];

	CHECK_OK(close_range(3, ~0u, 0));
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 5, 5 }));
	CHECK_ERRNO(dup2(0, 5), EBADF);
	CHECK_ERRNO(fcntl(0, F_DUPFD, 5), EINVAL);
	CHECK_EQ(dup(0), 3);
	CHECK_ERRNO(pipe(fds), EMFILE);
	CHECK_EQ(dup(0), 4);
	CHECK_ERRNO(dup(0), EMFILE);
}

TEST(dup2_and_dup3)
{
	int fd = file_with("abc", O_RDONLY | O_CLOEXEC);

	CHECK_EQ(dup2(fd, fd), fd);
	CHECK_ERRNO(dup3(fd, fd, 0), EINVAL);
	CHECK_ERRNO(dup3(fd, 50, O_APPEND), EINVAL);
	CHECK_ERRNO(dup2(99, 50), EBADF);
	CHECK_ERRNO(dup2(fd, -1), EBADF);
	CHECK_EQ(dup2(fd, 50), 50);
	CHECK_EQ(fcntl(50, F_GETFD), 0);
	CHECK_EQ(dup3(fd, 50, O_CLOEXEC), 50);
	CHECK_EQ(fcntl(50, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(lseek(fd, 1, SEEK_SET), 1);
	CHECK_STR(next_text(50), "bc");
}

TEST(close_range_closes_or_marks)
{
	for (int fd = 60; fd < 70; fd++)
		CHECK_OK(dup2(0, fd));
	CHECK_ERRNO(close_range(5, 4, 0), EINVAL);
	CHECK_OK(close_range(61, 63, CLOSE_RANGE_CLOEXEC));
	CHECK_OK(close_range(63, ~0u, CLOSE_RANGE_UNSHARE));
	CHECK_EQ(fcntl(60, F_GETFD), 0);
	CHECK_EQ(fcntl(62, F_GETFD), FD_CLOEXEC);
	CHECK_ERRNO(fcntl(63, F_GETFD), EBADF);
	CHECK_ERRNO(fcntl(69, F_GETFD), EBADF);
}

HELPER(is_open)
{
	return fcntl(atoi(argv[1]), F_GETFD) >= 0 && fcntl(atoi(argv[2]), F_GETFD) < 0 ? 0 : 1;
}

TEST(exec_closes_marked_descriptors)
{
	CHECK_OK(dup3(0, 200, 0));
	CHECK_OK(dup3(0, 201, O_CLOEXEC));

	pid_t child = fork();

	if (child == 0)
		CHECK_OK(execl(helper_path(), "x", "--helper", "is_open", "200", "201", NULL));
	CHECK_EQ(child_status(child), 0);
}

TEST(status_flags)
{
	int fd = file_with("abc", O_WRONLY | O_CLOEXEC | O_NOCTTY);
	int on = 1;

	CHECK_EQ(fcntl(fd, F_GETFL), O_WRONLY | 0100000);
	CHECK_OK(fcntl(fd, F_SETFL, O_RDWR | O_APPEND | O_SYNC));
	CHECK_OK(ioctl(fd, FIONBIO, &on));
	CHECK_EQ(fcntl(fd, F_GETFL), O_WRONLY | O_APPEND | O_NONBLOCK | 0100000);
	put_text(fd, "d");
	CHECK_STR(read_file("file"), "abcd");
	CHECK_ERRNO(fcntl(fd, 9999), EINVAL);
	CHECK_ERRNO(ioctl(fd, TIOCGWINSZ, &on), ENOTTY);
}

TEST(path_descriptor_moves_no_data)
{
	int fd = file_with("abc", O_PATH);
	char byte;

	CHECK_ERRNO(read(fd, &byte, 1), EBADF);
	CHECK_ERRNO(lseek(fd, 0, SEEK_SET), EBADF);
	CHECK_ERRNO(fcntl(fd, F_SETFL, 0), EBADF);
	CHECK_EQ(fcntl(fd, F_GETFL), O_PATH);
	CHECK_EQ(ready_now(fd), POLLNVAL);
	CHECK_OK(dup(fd));
}

TEST(transfer_errors)
{
	int fd = file_with("abc", O_RDONLY);
	struct iovec huge = { &fd, (size_t)-1 };
	char byte;

	CHECK_ERRNO(write(fd, "x", 1), EBADF);
	CHECK_ERRNO(read(fd, bad_pointer, 1), EFAULT);
	CHECK_ERRNO(pread(99, &byte, 1, -1), EINVAL);
	CHECK_ERRNO(pread(fd, &byte, 1, INT64_MAX), EINVAL);
	CHECK_ERRNO(readv(fd, &huge, 1), EINVAL);
	CHECK_ERRNO(syscall(SYS_readv, fd, &huge, 1025), EINVAL);
	CHECK_ERRNO(read(open(".", O_RDONLY), &byte, 1), EISDIR);
	CHECK_ERRNO(lseek(fd, -1, SEEK_SET), EINVAL);
	CHECK_ERRNO(lseek(fd, 0, 9), EINVAL);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 0);
}

TEST(vectors_and_offsets)
{
	int fd = file_with("0123456789", O_RDWR);
	char head[3] = "";
	char tail[4] = "";
	struct iovec in[] = { { head, 2 }, { NULL, 0 }, { tail, 3 } };
	struct iovec out = { "xy", 2 };

	CHECK_EQ(preadv(fd, in, 3, 4), 5);
	CHECK_STR(head, "45");
	CHECK_STR(tail, "678");
	CHECK_EQ(pwritev2(fd, &out, 1, -1, 0), 2);
	CHECK_EQ(pwritev2(fd, &out, 1, 0, RWF_APPEND), 2);
	CHECK_ERRNO(pwritev2(fd, &out, 1, 0, 1 << 30), EOPNOTSUPP);
	CHECK_EQ(queued_bytes(fd), 10);
	CHECK_STR(next_text(fd), "23456789xy");
}

TEST(advice_is_checked)
{
	int fd = file_with("abc", O_RDONLY);
	int fds[2];

	CHECK_OK(pipe(fds));
	CHECK_EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL), 0);
	CHECK_EQ(posix_fadvise(fd, 0, 0, 99), EINVAL);
	CHECK_EQ(posix_fadvise(fds[0], 0, 0, POSIX_FADV_NORMAL), ESPIPE);
	CHECK_ERRNO(readahead(fds[0], 0, 1), EINVAL);
}

TEST(memory_devices)
{
	static char bytes[1 << 20];
	static const char zeroes[sizeof(bytes)];
	struct stat status;

	CHECK_OK(stat("/dev/null", &status));
	CHECK_EQ(status.st_rdev, makedev(1, 3));
	CHECK_STR(next_text(open("/dev/null", O_RDONLY)), "");
	put_text(open("/dev/null", O_WRONLY | O_TRUNC), "gone");
	CHECK_ERRNO(write(open("/dev/full", O_WRONLY), "x", 1), ENOSPC);
	CHECK_EQ(read(open("/dev/urandom", O_RDONLY), bytes, sizeof(bytes)), sizeof(bytes));
	CHECK(memcmp(bytes + sizeof(bytes) - 32, zeroes, 32) != 0);
	CHECK_EQ(read(open("/dev/zero", O_RDONLY), bytes, sizeof(bytes)), sizeof(bytes));
	CHECK(memcmp(bytes, zeroes, sizeof(bytes)) == 0);
}

TEST(shared_map_of_read_only_dev_zero_stays_read_only)
{
	int fd = CHECK_OK(open("/dev/zero", O_RDONLY));
	char *shared = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
	char *private = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);

	CHECK(shared != MAP_FAILED && private != MAP_FAILED);
	CHECK_EQ(shared[4095], 0);
	CHECK_ERRNO(mprotect(shared, 4096, PROT_WRITE), EACCES);
	CHECK_OK(mprotect(private, 4096, PROT_WRITE));
}

TEST(shared_map_of_dev_zero_survives_fork)
{
	int *shared = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, open("/dev/zero", O_RDWR), 0);
	pid_t child = fork();

	CHECK(shared != MAP_FAILED);
	if (child == 0)
		_exit(!(*shared = 7));
	CHECK_EQ(child_status(child), 0);
	CHECK_EQ(*shared, 7);
}
