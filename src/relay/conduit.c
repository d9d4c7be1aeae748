#include "relay/conduit.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "base/loop.h"
#include "protocol/relay.h"

struct conduit {
	void (*run)(int from, int to);
	int from, to;
};

int conduit_send(int fd, const void *bytes, size_t size, int64_t deadline)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(fd, (const char *)bytes + done, size - done,
				    MSG_DONTWAIT | MSG_NOSIGNAL);
		int result = sent >= 0	       ? 0
			     : errno == EAGAIN ? loop_wait_fd(fd, EPOLLOUT, deadline)
					       : -errno;

		if (result < 0)
			return result;
		done += (size_t)MAX(sent, 0);
	}
	return 0;
}

ssize_t conduit_receive(int fd, void *bytes, size_t size, int flags, int64_t deadline)
{
	/* To wait first gives the loop its turn, however fast the peer is. */
	for (;;) {
		int result = loop_wait_fd(fd, EPOLLIN, deadline);

		if (result < 0)
			return result;

		ssize_t got = recv(fd, bytes, size, flags | MSG_DONTWAIT);
		if (got >= 0 || errno != EAGAIN)
			return got < 0 ? -errno : got;
	}
}

void conduit_run(int from, int to)
{
	char bytes[RELAY_RECORD_MAX];
	ssize_t size;
	int result = 0;

	while (result == 0 &&
	       (size = conduit_receive(from, bytes, sizeof(bytes), 0, NO_DEADLINE)) > 0)
		result = conduit_send(to, bytes, (size_t)size, NO_DEADLINE);
	/* A peer that takes no more may still have something to say. */
	shutdown(from, SHUT_RD);
	shutdown(to, SHUT_WR);
	while (poll(&(struct pollfd){ .fd = from }, 1, 0) == 0 &&
	       loop_wait_fd(from, 0, NO_DEADLINE) == 0)
		continue;
	shutdown(to, SHUT_RDWR);
}

static void conduit_free(struct conduit *conduit)
{
	fd_close(&conduit->from);
	fd_close(&conduit->to);
	free(conduit);
}

static void conduit_main(void *argument)
{
	struct conduit *conduit = argument;

	conduit->run(conduit->from, conduit->to);
	conduit_free(conduit);
}

int conduit_start(void (*run)(int from, int to), int from, int to)
{
	struct conduit *conduit = malloc(sizeof(*conduit));

	if (!conduit)
		return -ENOBUFS;
	*conduit = (struct conduit){ run, fcntl(from, F_DUPFD_CLOEXEC, 0),
				     fcntl(to, F_DUPFD_CLOEXEC, 0) };
	if (conduit->from >= 0 && conduit->to >= 0 && fiber_start(conduit_main, conduit))
		return 0;
	conduit_free(conduit);
	return -ENOBUFS;
}

int conduit_await_connection(int fd, int64_t deadline)
{
	int result = 0, failure = 0;

	while (result == 0 && poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) == 0)
		result = loop_wait_fd(fd, EPOLLOUT, deadline);
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof(failure) });
	return result ?: -failure;
}
