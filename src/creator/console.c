#include "creator/console.h"

#include "base/auto.h"
#include "host/address.h"
#include "oci/config.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#define TERMINAL_FLAGS (O_NOCTTY | O_NONBLOCK | O_CLOEXEC)

static int make_raw(int terminal)
{
	struct termios raw;

	if (tcgetattr(terminal, &raw) < 0)
		return -errno;
	cfmakeraw(&raw);
	return tcsetattr(terminal, TCSADRAIN, &raw) < 0 ? -errno : 0;
}

/* A terminal is opened afresh, so that O_NONBLOCK does not touch the caller's shell. */
static int copy_descriptor(int fd)
{
	char path[NAME_MAX];
	int copy = -1;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (isatty(fd) && ioctl(fd, TIOCGPTN, &(unsigned){ 0 }) < 0)
		copy = open(path, (fcntl(fd, F_GETFL) & O_ACCMODE) | TERMINAL_FLAGS);
	if (copy < 0)
		copy = fcntl(fd, F_DUPFD_CLOEXEC, STDIO_COUNT);
	return copy < 0 ? -errno : copy;
}

static int send_master(const char *socket_path, int master, struct error *error)
{
	static const char name[] = "/dev/ptmx";
	AUTO(close) int socket = address_connect(socket_path, SOCK_STREAM);

	if (socket == -EPROTOTYPE)
		socket = address_connect(socket_path, SOCK_SEQPACKET);

	int result = socket < 0 ? socket : channel_send(socket, name, strlen(name), &master, 1, 0);
	return result < 0 ? error_wrap(error, result, "--console-socket %s", socket_path) : 0;
}

/* Returns the slave. */
static int open_new_terminal(const char *socket_path, const struct oci_process *process,
			     struct error *error)
{
	struct winsize size = { .ws_row = process->rows, .ws_col = process->columns };
	AUTO(close) int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

	if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0)
		return error_errno(error, "cannot make a terminal");

	AUTO(close) int slave = ioctl(master, TIOCGPTPEER, O_RDWR | TERMINAL_FLAGS);
	if (slave < 0 || make_raw(slave) < 0)
		return error_errno(error, "cannot open a terminal");
	return send_master(socket_path, master, error) ?: fd_take(&slave);
}

/* Standard error stays apart if the caller has sent it elsewhere. */
static int borrow_terminal(struct process_setting *setting, int *terminal)
{
	struct winsize size;

	if (!isatty(STDERR_FILENO) && isatty(STDOUT_FILENO))
		setting->terminal &= ~(1U << STDERR_FILENO);
	if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
		return 0;
	setting->rows = size.ws_row;
	setting->columns = size.ws_col;
	*terminal = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDIO_COUNT);
	return *terminal < 0 ? -errno : 0;
}

int console_open(const struct sandbox_io *io, const struct oci_process *process,
		 struct message *message, struct process_setting *setting, int *terminal,
		 struct error *error)
{
	int result = 0;

	*terminal = -1;
	setting->terminal = process->terminal ? (1U << STDIO_COUNT) - 1 : 0;
	setting->fd_count = io->fd_count;
	if (io->console_socket) {
		*terminal = open_new_terminal(io->console_socket, process, error);
		if (*terminal < 0)
			return *terminal;
	} else if (process->terminal) {
		result = borrow_terminal(setting, terminal);
	}
	for (size_t i = 0; i < io->fd_count && result == 0; i++) {
		int fd = io->console_socket && i < STDIO_COUNT ? *terminal : io->fds[i];

		result = message_add_fd(message, copy_descriptor(fd));
	}
	return result < 0 ? error_wrap(error, result, "cannot pass on the descriptors") : 0;
}
