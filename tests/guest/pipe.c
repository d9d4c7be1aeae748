/* Pipes, FIFOs, SIGIO, and the calls that move bytes between descriptors. */
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "tests/guest/readiness.h"

enum {
	READER,
	WRITER
};

static char block[1 << 18];

static int fds[2];

static void make_pipe(int flags)
{
	CHECK_OK(pipe2(fds, flags));
}

TEST(is_a_fifo_without_an_offset)
{
	struct stat ends[2];

	make_pipe(0);
	CHECK_OK(fstat(fds[READER], &ends[READER]));
	CHECK_OK(fstat(fds[WRITER], &ends[WRITER]));
	CHECK_EQ(ends[READER].st_mode, S_IFIFO | 0600);
	CHECK_EQ(ends[READER].st_ino, ends[WRITER].st_ino);
	CHECK_ERRNO(lseek(fds[READER], 0, SEEK_SET), ESPIPE);
	CHECK_ERRNO(pwrite(fds[WRITER], "x", 1, 0), ESPIPE);
	CHECK_ERRNO(pipe(bad_pointer), EFAULT);
}

TEST(end_of_file_follows_the_data)
{
	make_pipe(O_NONBLOCK);
	CHECK_ERRNO(read(fds[READER], block, 1), EAGAIN);
	put_text(fds[WRITER], "abc");
	CHECK_ERRNO(read(fds[READER], bad_pointer, 3), EFAULT);
	close(fds[WRITER]);
	CHECK_EQ(ready_now(fds[READER]), POLLIN | POLLHUP);
	CHECK_STR(next_text(fds[READER]), "abc");
	CHECK_EQ(ready_now(fds[READER]), POLLHUP);
	CHECK_STR(next_text(fds[READER]), "");
}

TEST(write_without_a_reader_raises_sigpipe)
{
	hold_signal(SIGPIPE);
	make_pipe(0);
	close(fds[READER]);
	CHECK_EQ(ready_now(fds[WRITER]), POLLOUT | POLLERR);
	CHECK_EQ(write(fds[WRITER], "", 0), 0);
	CHECK_ERRNO(write(fds[WRITER], "x", 1), EPIPE);
	await_signal(SIGPIPE);
}

TEST(small_writes_are_whole_or_nothing)
{
	make_pipe(O_NONBLOCK);
	CHECK_EQ(write(fds[WRITER], block, sizeof(block)), 65536);
	CHECK_EQ(read(fds[READER], block, 100), 100);
	CHECK_EQ(ready_now(fds[WRITER]), 0);
	CHECK_ERRNO(write(fds[WRITER], block, 200), EAGAIN);
	CHECK_EQ(read(fds[READER], block, PIPE_BUF - 100), PIPE_BUF - 100);
	CHECK_EQ(ready_now(fds[WRITER]), POLLOUT);
	CHECK_EQ(write(fds[WRITER], block, 2 * PIPE_BUF), PIPE_BUF);
}

TEST(long_write_arrives_intact)
{
	make_pipe(0);
	for (size_t i = 0; i < sizeof(block); i++)
		block[i] = (char)(i % 251);

	pid_t child = fork();

	if (child == 0)
		_exit(write(fds[WRITER], block, sizeof(block)) != sizeof(block));
	for (size_t at = 0; at < sizeof(block);) {
		char part[7001];
		size_t count = CHECK_OK(read(fds[READER], part, sizeof(part)));

		CHECK(memcmp(part, block + at, count) == 0);
		at += count;
	}
	CHECK_EQ(child_status(child), 0);
}

TEST(size_can_change)
{
	make_pipe(O_NONBLOCK);
	CHECK_EQ(fcntl(fds[READER], F_GETPIPE_SZ), 65536);
	CHECK_EQ(fcntl(fds[READER], F_SETPIPE_SZ, 5000), 8192);
	CHECK_EQ(write(fds[WRITER], block, sizeof(block)), 8192);
	CHECK_ERRNO(fcntl(fds[READER], F_SETPIPE_SZ, 1), EBUSY);
	CHECK_ERRNO(fcntl(open(".", O_RDONLY), F_GETPIPE_SZ), EBADF);
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(fcntl(fds[READER], F_SETPIPE_SZ, 1 << 30), EPERM);
}

TEST(packets_keep_their_bounds)
{
	make_pipe(O_DIRECT | O_NONBLOCK);
	put_text(fds[WRITER], "first");
	put_text(fds[WRITER], "second");
	put_text(fds[WRITER], "third");
	CHECK_STR(next_text(fds[READER]), "first");
	CHECK_EQ(read(fds[READER], block, 2), 2);
	CHECK_STR(next_text(fds[READER]), "third");
	for (int i = 0; i < 16; i++)
		put_text(fds[WRITER], "x");
	CHECK_ERRNO(write(fds[WRITER], "x", 1), EAGAIN);
}

TEST(reopens_through_proc)
{
	char name[64];

	make_pipe(0);
	snprintf(name, sizeof(name), "/dev/fd/%d", fds[READER]);
	put_text((int)CHECK_OK(open(name, O_WRONLY | O_CREAT | O_TRUNC, 0)), "abc");
	CHECK_STR(next_text((int)CHECK_OK(open(name, O_RDONLY))), "abc");
}

TEST(fifo_without_waiting)
{
	CHECK_OK(mkfifo("fifo", 0600));
	CHECK_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);

	int reader = (int)CHECK_OK(open("fifo", O_RDONLY | O_NONBLOCK));

	CHECK_EQ(ready_now(reader), 0);

	int writer = (int)CHECK_OK(open("fifo", O_WRONLY));

	put_text(writer, "lost with the last close");
	close(writer);
	CHECK_EQ(ready_now(reader), POLLIN | POLLHUP);
	close(reader);
	CHECK_EQ(queued_bytes((int)CHECK_OK(open("fifo", O_RDWR))), 0);
}

TEST(fifo_open_meets_a_writer_that_leaves_at_once)
{
	CHECK_OK(mkfifo("fifo", 0600));

	pid_t child = fork();

	if (child == 0)
		_exit(strcmp(next_text(open("fifo", O_RDONLY)), "hello") != 0);
	wait_until_asleep(child);
	write_file("fifo", "hello");
	CHECK_EQ(child_status(child), 0);
}

TEST(owner_is_signalled)
{
	hold_signal(SIGIO);
	hold_signal(SIGRTMIN);
	make_pipe(0);
	CHECK_ERRNO(fcntl(fds[READER], F_SETOWN, 4000000), ESRCH);
	CHECK_OK(fcntl(fds[READER], F_SETOWN, getpid()));
	CHECK_OK(fcntl(fds[READER], F_SETFL, O_ASYNC));
	CHECK_EQ(fcntl(fds[READER], F_GETOWN), getpid());
	put_text(fds[WRITER], "x");
	await_signal(SIGIO);

	CHECK_OK(fcntl(fds[READER], F_SETOWN, -getpgrp()));
	CHECK_OK(fcntl(fds[READER], F_SETSIG, SIGRTMIN));
	put_text(fds[WRITER], "x");

	siginfo_t info = await_signal(SIGRTMIN);

	CHECK_EQ(info.si_code, POLL_IN);
	CHECK_EQ(info.si_fd, fds[READER]);
}

TEST(splice_through_a_pipe)
{
	write_file("in", "0123456789");

	int in = open("in", O_RDONLY);
	int out = open("out", O_WRONLY | O_CREAT, 0600);
	off_t from = 2;

	make_pipe(0);
	CHECK_ERRNO(splice(in, NULL, out, NULL, 1, 0), EINVAL);
	CHECK_ERRNO(splice(fds[READER], &from, out, NULL, 1, 0), ESPIPE);
	CHECK_ERRNO(splice(fds[READER], NULL, out, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
	CHECK_EQ(splice(in, &from, fds[WRITER], NULL, 5, 0), 5);
	CHECK_EQ(from, 7);
	CHECK_EQ(lseek(in, 0, SEEK_CUR), 0);
	CHECK_EQ(splice(fds[READER], NULL, out, NULL, 3, 0), 3);
	CHECK_STR(read_file("out"), "234");
	CHECK_STR(next_text(fds[READER]), "56");
}

TEST(tee_and_vmsplice)
{
	int copy[2];

	make_pipe(0);
	CHECK_OK(pipe(copy));
	CHECK_EQ(vmsplice(fds[WRITER], &(struct iovec){ "abc", 3 }, 1, 0), 3);
	CHECK_ERRNO(tee(fds[READER], fds[WRITER], 3, 0), EINVAL);
	CHECK_EQ(tee(fds[READER], copy[WRITER], 100, 0), 3);
	CHECK_EQ(splice(fds[READER], NULL, copy[WRITER], NULL, 2, 0), 2);
	CHECK_STR(next_text(copy[READER]), "abcab");
	CHECK_EQ(vmsplice(fds[READER], &(struct iovec){ block, 9 }, 1, 0), 1);
	CHECK_EQ(block[0], 'c');
}

TEST(sendfile_takes_only_what_fits)
{
	int in = open("in", O_RDWR | O_CREAT, 0600);
	int out = open("out", O_WRONLY | O_CREAT, 0600);
	off_t from = 1;

	for (int i = 0; i < 4; i++)
		CHECK_EQ(pwrite(in, block, sizeof(block), i * sizeof(block)), sizeof(block));
	make_pipe(O_NONBLOCK);
	CHECK_EQ(sendfile(fds[WRITER], in, NULL, sizeof(block)), 65536);
	CHECK_EQ(lseek(in, 0, SEEK_CUR), 65536);
	CHECK_ERRNO(sendfile(fds[WRITER], in, NULL, 1), EAGAIN);
	CHECK_EQ(sendfile(out, in, &from, INT_MAX), 4 * sizeof(block) - 1);
	CHECK_EQ(from, 4 * sizeof(block));
	CHECK_ERRNO(sendfile(open("out", O_WRONLY | O_APPEND), in, NULL, 1), EINVAL);
}

TEST(copy_file_range_checks_its_ranges)
{
	write_file("file", "0123456789");

	int fd = open("file", O_RDWR);
	int out = open("out", O_WRONLY | O_CREAT, 0600);
	off_t from = 0;
	off_t to = 2;

	make_pipe(0);
	CHECK_ERRNO(copy_file_range(fd, &from, fd, &to, 5, 0), EINVAL);
	CHECK_ERRNO(copy_file_range(fd, NULL, fds[WRITER], NULL, 5, 0), EINVAL);
	CHECK_ERRNO(copy_file_range(out, NULL, fd, NULL, 5, 0), EBADF);
	CHECK_EQ(copy_file_range(fd, &from, fd, &to, 2, 0), 2);
	CHECK_EQ(to, 4);
	CHECK_EQ(copy_file_range(fd, NULL, out, NULL, SSIZE_MAX, 0), 10);
	CHECK_EQ(copy_file_range(fd, NULL, out, NULL, SSIZE_MAX, 0), 0);
	CHECK_STR(read_file("out"), "0101456789");
}
