#include "sandbox/console.h"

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
#define PRESERVED_MAX 40

static struct {
	pid_t owner; /* the process that must restore them, or 0 */
	struct termios modes;
} saved;

void console_restore(void)
{
	if (saved.owner == getpid())
		tcsetattr(STDIN_FILENO, TCSADRAIN, &saved.modes);
	saved.owner = 0;
}

static int make_raw(int terminal, struct termios *before)
{
	if (tcgetattr(terminal, before) < 0)
		return -errno;

	struct termios raw = *before;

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
	if (slave < 0 || make_raw(slave, &(struct termios){ 0 }) < 0)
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

	int result = *terminal < 0 ? -errno : make_raw(STDIN_FILENO, &saved.modes);
	if (result < 0)
		return result;
	saved.owner = getpid();
	return atexit(console_restore) == 0 ? 0 : -ENOMEM;
}

/* With `only` negative, the caller's own three. */
static int add_standard(struct message *message, int only)
{
	int result = 0;

	for (int fd = 0; result == 0 && fd < STDIO_COUNT; fd++)
		result = message_add_fd(message, copy_descriptor(only < 0 ? fd : only));
	return result;
}

/* Picket's own descriptors are all close-on-exec, which none that was inherited can be. */
static int add_preserved(struct message *message, unsigned count, struct error *error)
{
	if (count > PRESERVED_MAX)
		return error_set(error, -EINVAL, "--preserve-fds: at most %d", PRESERVED_MAX);
	for (int fd = STDIO_COUNT; fd < STDIO_COUNT + (int)count; fd++) {
		int result =
			fcntl(fd, F_GETFD) ? -EBADF : message_add_fd(message, copy_descriptor(fd));

		if (result < 0)
			return error_wrap(error, result, "--preserve-fds: descriptor %d", fd);
	}
	return 0;
}

int console_open(const struct sandbox_io *io, const struct oci_process *process,
		 struct message *message, struct process_setting *setting, int *terminal,
		 struct error *error)
{
	AUTO(close) int null = io->silent ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
	int result = io->silent && null < 0 ? -errno : 0;

	*terminal = -1;
	setting->terminal = process->terminal ? (1U << STDIO_COUNT) - 1 : 0;
	setting->fd_count = STDIO_COUNT + io->preserve_fds;
	if (process->terminal && io->console_socket) {
		*terminal = open_new_terminal(io->console_socket, process, error);
		if (*terminal < 0)
			return *terminal;
		result = add_standard(message, *terminal);
	} else {
		if (process->terminal && io->foreground)
			result = result ?: borrow_terminal(setting, terminal);
		result = result ?: add_standard(message, null);
	}
	if (result < 0)
		return error_wrap(error, result, "cannot pass on the standard streams");
	return add_preserved(message, io->preserve_fds, error);
}
