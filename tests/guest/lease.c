/* Leases and F_NOTIFY: the signals that an open file can ask for. */
#include "tests/guest/readiness.h"

static int leased_file(int type)
{
	write_file("file", "abc");

	int fd = open("file", O_RDONLY);

	hold_signal(SIGIO);
	CHECK_OK(fcntl(fd, F_SETLEASE, type));
	CHECK_EQ(fcntl(fd, F_GETLEASE), type);
	return fd;
}

static bool is_pending(int signo)
{
	sigset_t set;

	sigpending(&set);
	return sigismember(&set, signo);
}

TEST(other_opens_rule_a_lease_out)
{
	int fd = leased_file(F_RDLCK);

	CHECK_OK(open("file", O_RDONLY));
	CHECK(!is_pending(SIGIO));
	CHECK_ERRNO(fcntl(fd, F_SETLEASE, F_WRLCK), EAGAIN);
	CHECK_OK(fcntl(fd, F_SETLEASE, F_UNLCK));
	CHECK_OK(open("file", O_WRONLY));
	CHECK_ERRNO(fcntl(fd, F_SETLEASE, F_RDLCK), EAGAIN);
}

TEST(reader_waits_for_a_downgrade)
{
	int fd = leased_file(F_WRLCK);
	pid_t child = fork();

	if (child == 0)
		_exit(open("file", O_RDONLY) < 0);
	await_signal(SIGIO);
	CHECK_EQ(fcntl(fd, F_GETLEASE), F_RDLCK);
	CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
	CHECK_OK(fcntl(fd, F_SETLEASE, F_RDLCK));
	CHECK_EQ(child_status(child), 0);
}

TEST(close_ends_a_lease)
{
	int fd = leased_file(F_RDLCK);

	CHECK_ERRNO(open("file", O_WRONLY | O_NONBLOCK), EAGAIN);
	await_signal(SIGIO);
	close(fd);
	CHECK_OK(open("file", O_WRONLY | O_NONBLOCK));
}

TEST(directory_signals_once_or_always)
{
	int directory = open(".", O_RDONLY);

	hold_signal(SIGIO);
	CHECK_OK(fcntl(directory, F_NOTIFY, DN_CREATE));
	write_file("one", "");
	await_signal(SIGIO);
	write_file("two", "");
	CHECK(!is_pending(SIGIO));

	CHECK_OK(fcntl(directory, F_NOTIFY, DN_RENAME | DN_ATTRIB | DN_MULTISHOT));
	CHECK_OK(rename("one", "three"));
	await_signal(SIGIO);
	CHECK_OK(chmod("two", 0600));
	await_signal(SIGIO);
	CHECK_ERRNO(fcntl(open("two", O_RDONLY), F_NOTIFY, DN_CREATE), ENOTDIR);
}
