/* Shared by the tests of descriptors: what a descriptor is ready for, and what it holds. */
#pragma once

#include <poll.h>
#include <sys/ioctl.h>

#include "tests/guest/harness.h"

#define PATIENCE_MS 10000

static inline int ready_now(int fd)
{
	struct pollfd request = { fd, POLLIN | POLLOUT | POLLPRI, 0 };

	CHECK_OK(poll(&request, 1, 0));
	return request.revents;
}

static inline int queued_bytes(int fd)
{
	int count;

	CHECK_OK(ioctl(fd, FIONREAD, &count));
	return count;
}

static inline void put_text(int fd, const char *text)
{
	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
}

/* The result of one read, which lasts until the next call. */
static inline const char *next_text(int fd)
{
	static char text[8192];

	text[CHECK_OK(read(fd, text, sizeof(text) - 1))] = '\0';
	return text;
}

static inline sigset_t hold_signal(int signo)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signo);
	CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	return set;
}

/* Waits for a signal that has been held. */
static inline siginfo_t await_signal(int signo)
{
	sigset_t set = hold_signal(signo);
	siginfo_t info;

	CHECK_EQ(sigtimedwait(&set, &info, &(struct timespec){ PATIENCE_MS / 1000, 0 }), signo);
	return info;
}
