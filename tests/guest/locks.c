/* Advisory locks. */
#include <sys/file.h>

#include "harness.h"

static int open_file(void)
{
	return (int)CHECK_OK(open("file", O_CREAT | O_RDWR, 0600));
}

static int lock(int fd, int command, short type, off_t start, off_t length)
{
	return fcntl(fd, command,
		     &(struct flock){ .l_type = type, .l_start = start, .l_len = length });
}

/* The first lock in the way of a writer, from `start` on. An OFD query sees this process's too. */
static const char *first_lock(int fd, off_t start)
{
	static char text[64];
	struct flock found = { .l_type = F_WRLCK, .l_start = start };

	CHECK_OK(fcntl(fd, F_OFD_GETLK, &found));
	if (found.l_type == F_UNLCK)
		return "none";
	snprintf(text, sizeof(text), "%c %ld+%ld", found.l_type == F_WRLCK ? 'W' : 'R',
		 found.l_start, found.l_len);
	return text;
}

TEST(ranges_split_and_merge)
{
	int fd = open_file();

	CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 30));
	CHECK_OK(lock(fd, F_SETLK, F_RDLCK, 20, -10));
	CHECK_STR(first_lock(fd, 0), "W 0+10");
	CHECK_STR(first_lock(fd, 10), "R 10+10");
	CHECK_STR(first_lock(fd, 20), "W 20+10");
	CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 10, 10));
	CHECK_STR(first_lock(fd, 15), "W 0+30");
	CHECK_OK(lock(fd, F_SETLK, F_UNLCK, 5, 0));
	CHECK_STR(first_lock(fd, 0), "W 0+5");
	CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, 5, -6), EINVAL);
	CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, INT64_MAX, 2), EOVERFLOW);
	CHECK_ERRNO(lock(open("file", O_RDONLY), F_SETLK, F_WRLCK, 0, 1), EBADF);
}

TEST(any_close_drops_a_process_lock_but_not_a_files)
{
	int fd = open_file();
	int other = open_file();

	CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 1));
	CHECK_OK(lock(fd, F_OFD_SETLK, F_WRLCK, 1, 1));
	CHECK_ERRNO(lock(other, F_OFD_SETLK, F_RDLCK, 1, 1), EAGAIN);
	close(open_file());
	CHECK_STR(first_lock(other, 0), "W 1+1");
	close(fd);
	CHECK_STR(first_lock(other, 0), "none");
}

TEST(a_deadlock_is_refused_and_a_waiter_is_woken)
{
	int fd = open_file();

	CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 1));
	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 1, 1));
		CHECK_OK(lock(fd, F_SETLKW, F_WRLCK, 0, 1));
		_exit(0);
	}
	while (strcmp(first_lock(fd, 1), "none") == 0)
		usleep(1000);
	wait_until_asleep(child);
	CHECK_ERRNO(lock(fd, F_SETLKW, F_WRLCK, 1, 1), EDEADLK);
	CHECK_OK(lock(fd, F_SETLK, F_UNLCK, 0, 0));
	CHECK_EQ(child_status(child), 0);
}

TEST(a_read_lock_becomes_a_write_lock_through_another_file)
{
	int writer = open_file();
	int reader = CHECK_OK(open("file", O_RDONLY));

	CHECK_OK(lock(reader, F_SETLK, F_RDLCK, 0, 20));
	CHECK_OK(lock(writer, F_SETLK, F_WRLCK, 0, 10));
	CHECK_STR(first_lock(writer, 0), "W 0+10");
	CHECK_STR(first_lock(writer, 10), "R 10+10");
	close(reader);
	CHECK_STR(first_lock(writer, 0), "none");
}

TEST(a_failed_conversion_loses_the_old_flock)
{
	int first = open_file();
	int second = open_file();

	CHECK_OK(flock(first, LOCK_SH));
	CHECK_OK(flock(second, LOCK_SH));
	CHECK_ERRNO(flock(first, LOCK_EX | LOCK_NB), EWOULDBLOCK);
	CHECK_OK(flock(second, LOCK_EX | LOCK_NB));
}

TEST(flock_belongs_to_the_open_file)
{
	int fd = open_file();
	int copy = dup(fd);
	int other = open_file();

	CHECK_OK(flock(fd, LOCK_EX));
	CHECK_OK(lock(other, F_SETLK, F_WRLCK, 0, 0));
	close(fd);
	CHECK_ERRNO(flock(other, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	CHECK_OK(flock(copy, LOCK_SH));
	CHECK_OK(flock(other, LOCK_SH | LOCK_NB));
	close(copy);
	CHECK_OK(flock(other, LOCK_EX | LOCK_NB));
	CHECK_ERRNO(flock(other, LOCK_EX | LOCK_SH), EINVAL);
}
