#include "shim/streams.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/channel.h"
#include "shim/local.h"
#include "shim/logger.h"

int streams_init(struct streams *streams, const char *input, const char *output, const char *errors,
		 bool terminal)
{
	*streams = (struct streams){
		.names = { strdup(input), strdup(output), strdup(errors) },
		.terminal = terminal,
		.fds = { -1, -1, -1 },
		.keepers = { -1, -1, -1 },
		.console_listener = -1,
		.console = -1,
	};
	return streams->names[0] && streams->names[1] && streams->names[2] ? 0 : -ENOMEM;
}

static void stop_listening(struct streams *streams)
{
	if (streams->console_listener >= 0)
		unlink(streams->console_path);
	fd_close(&streams->console_listener);
	free(TAKE(streams->console_path));
}

void streams_fini(struct streams *streams)
{
	streams_release(streams);
	pump_stop(&streams->display);
	fd_close(&streams->console);
	for (size_t i = 0; i < STREAM_COUNT; i++) {
		fd_close(&streams->keepers[i]);
		free(streams->names[i]);
	}
}

/* With the keeper open, the process's end opens at once, whether or not containerd is there. */
static int open_fifo(struct streams *streams, int stream, struct error *error)
{
	const char *name = streams->names[stream];
	bool is_input = stream == STDIN_FILENO;

	if (!name[0])
		return 0;
	streams->keepers[stream] =
		open(name, (is_input ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_CLOEXEC);
	if (streams->keepers[stream] >= 0)
		streams->fds[stream] = open(name, (is_input ? O_RDONLY : O_WRONLY) | O_CLOEXEC);
	return streams->fds[stream] < 0 ? error_errno(error, "%s", name) : 0;
}

static int listen_for_console(struct streams *streams, struct error *error)
{
	static unsigned long count;

	if (asprintf(&streams->console_path, LOCAL_FOLDER "/picket-console-%d-%lu", getpid(),
		     ++count) < 0) {
		streams->console_path = NULL;
		return -ENOMEM;
	}
	int fd = local_listen(streams->console_path);
	if (fd < 0)
		return error_wrap(error, fd, "%s", streams->console_path);
	streams->console_listener = fd;
	return 0;
}

int streams_open(struct streams *streams, const char *namespace, const char *id,
		 struct error *error)
{
	const char *output = streams->names[STDOUT_FILENO];

	int result = open_fifo(streams, STDIN_FILENO, error);
	if (result == 0 && logger_is_uri(output)) {
		result = logger_open(output, namespace, id, &streams->fds[STDOUT_FILENO],
				     &streams->fds[STDERR_FILENO], error);
	} else {
		for (int stream = STDOUT_FILENO; stream < STREAM_COUNT && result == 0; stream++)
			result = open_fifo(streams, stream, error);
	}
	if (result == 0 && streams->terminal)
		result = listen_for_console(streams, error);
	if (streams->input_closed)
		streams_close_input(streams);
	return result;
}

/* The creator has exited, so its connection and its message are waiting already. */
static int receive_console(struct streams *streams)
{
	AUTO(channel_fds_close) struct channel_fds passed = { 0 };
	AUTO(close) int peer = accept4(streams->console_listener, NULL, NULL, SOCK_CLOEXEC);
	char name[PATH_MAX];

	if (peer < 0)
		return -errno;
	ssize_t size = channel_receive(peer, name, sizeof(name), &passed, MSG_DONTWAIT);
	if (size < 0 || passed.count != 1)
		return size < 0 ? (int)size : -EBADMSG;
	streams->console = fd_take(&passed.fds[0]);
	return 0;
}

int streams_attach(struct streams *streams, struct error *error)
{
	int *fds = streams->fds;

	if (!streams->terminal)
		return 0;

	int result = receive_console(streams);
	stop_listening(streams);
	/* Output that nobody wants must still be taken, or the process would block. */
	if (fds[STDOUT_FILENO] < 0)
		fds[STDOUT_FILENO] = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (result == 0)
		result = pump_start(&streams->display, streams->console, fds[STDOUT_FILENO]);
	if (result == 0 && fds[STDIN_FILENO] >= 0)
		result = pump_start(&streams->typing, fds[STDIN_FILENO], streams->console);
	return result < 0 ? error_wrap(error, result, "taking the terminal") : 0;
}

void streams_close_input(struct streams *streams)
{
	streams->input_closed = true;
	fd_close(&streams->keepers[STDIN_FILENO]);
}

void streams_release(struct streams *streams)
{
	stop_listening(streams);
	pump_stop(&streams->typing);
	streams_close_input(streams);
	for (size_t i = 0; i < STREAM_COUNT; i++)
		fd_close(&streams->fds[i]);
}

int streams_resize(const struct streams *streams, unsigned width, unsigned height,
		   struct error *error)
{
	struct winsize size = { .ws_row = height, .ws_col = width };

	if (streams->console >= 0 && ioctl(streams->console, TIOCSWINSZ, &size) < 0)
		return error_errno(error, "resizing the terminal");
	return 0;
}
