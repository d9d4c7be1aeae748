/*
 * Pipes through which bulk data is spliced from one socket to another, with no copy. A stream has
 * one only while data is in it, so a few serve them all. One that finds none free copies instead.
 */
#include <fcntl.h>

#include "base/auto.h"
#include "relay/relay_core.h"

enum {
	PIPES_MAX = 8,
	PIPE_SIZE = 1 * MIB,
};

struct relay_pipe {
	int fds[2];
	bool open;
	bool taken;
	size_t size;
};

static struct relay_pipe pipes[PIPES_MAX];

struct relay_pipe *relay_pipe_take(void)
{
	for (struct relay_pipe *pipe = pipes; pipe < pipes + PIPES_MAX; pipe++) {
		if (pipe->taken)
			continue;
		if (!pipe->open && pipe2(pipe->fds, O_NONBLOCK | O_CLOEXEC) < 0)
			return NULL;
		if (!pipe->open)
			fcntl(pipe->fds[1], F_SETPIPE_SZ, PIPE_SIZE);
		pipe->open = true;
		pipe->taken = true;
		return pipe;
	}
	return NULL;
}

void relay_pipe_return(struct relay_pipe *pipe)
{
	if (!pipe)
		return;
	pipe->taken = false;
	/* One stream's bytes must never reach another. */
	if (pipe->size) {
		close(pipe->fds[0]);
		close(pipe->fds[1]);
		*pipe = (struct relay_pipe){ 0 };
	}
}

ssize_t relay_pipe_fill(struct relay_pipe *pipe, int fd)
{
	ssize_t size = splice(fd, NULL, pipe->fds[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);

	if (size < 0)
		return -errno;
	pipe->size += (size_t)size;
	return size;
}

int relay_pipe_drain(struct relay_pipe *pipe, int fd)
{
	while (pipe->size) {
		ssize_t size = splice(pipe->fds[0], NULL, fd, NULL, pipe->size, SPLICE_F_NONBLOCK);

		if (size <= 0)
			return size < 0 ? -errno : -EPIPE;
		pipe->size -= (size_t)size;
	}
	return 0;
}

size_t relay_pipe_size(const struct relay_pipe *pipe)
{
	return pipe ? pipe->size : 0;
}
