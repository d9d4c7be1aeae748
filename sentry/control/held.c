#include "control/held.h"

#include "fs/pipe/pipe.h"
#include "fs/tty/devpts.h"
#include "fs/tty/tty.h"
#include "kernel/uio.h"
#include "vfs/file_snapshot.h"
#include "vfs/mount.h"
#include "vfs/open.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define READS_PER_TURN 8
#define NULL_DEVICE makedev(1, 3)

static void port_close(struct held_port *port)
{
	readiness_stop(&port->readiness);
	file_put(TAKE(port->file));
}

static bool may_read(const struct held *held)
{
	list_for_each(struct follower, follower, &held->followers, link)
		if (!transcript_has_room(&held->transcript, &follower->place))
			return false;
	return !held->is_still;
}

/* Says whether there may be more to read at once. A terminal gives -EIO while its slave is closed,
 * but a guest may open that again. */
static bool read_output(struct held *held, int fd)
{
	struct held_port *port = &held->ports[fd];
	char bytes[CALL_PIECE_MAX];

	for (int round = 0; round < READS_PER_TURN; round++) {
		struct uio dst = uio_local(bytes, sizeof(bytes));
		long count = port->file && may_read(held) ? file_read_now(port->file, &dst, 0) : -1;

		if (count <= 0)
			return false;
		transcript_add(&held->transcript,
			       fd == STDERR_FILENO ? CALL_OUTPUT_STDERR : CALL_OUTPUT_STDOUT, bytes,
			       count);
	}
	return true;
}

static void take_turn(struct timer *turn)
{
	struct held *held = container_of(turn, struct held, turn);
	bool more = read_output(held, STDOUT_FILENO);

	if (read_output(held, STDERR_FILENO) || more)
		held_kick(held);
	waitq_wake(&held->changed, WAIT_ANY);
}

void held_kick(struct held *held)
{
	if (!held->turn.armed)
		timer_arm(&held->turn, clock_now(), take_turn);
}

static void port_changed(struct readiness *readiness, UNUSED uint32_t events)
{
	held_kick(container_of(readiness, struct held_port, readiness)->held);
}

void held_start(struct held *held)
{
	for (int fd = 0; fd < STDIO_COUNT; fd++) {
		struct held_port *port = &held->ports[fd];

		if (port->file)
			readiness_start(&port->readiness, port->file,
					fd == STDIN_FILENO ? POLLOUT : POLLIN, port_changed);
	}
	held_kick(held);
}

void held_init(struct held *held)
{
	*held = (struct held){ .ports = { { held }, { held }, { held } } };
	list_init(&held->followers);
	waitq_init(&held->changed);
}

static int open_pipes(struct held *held, struct streams *streams,
		      const struct process_numbers *numbers)
{
	int result = 0;

	for (int fd = 0; fd < STDIO_COUNT && result == 0; fd++) {
		struct file **near = &streams->files[fd], **far = &held->ports[fd].file;

		result =
			pipe_new_for(numbers->uid, numbers->gid, 0, fd == STDIN_FILENO ? near : far,
				     fd == STDIN_FILENO ? far : near);
	}
	return result;
}

/* The master is the file that opening /dev/pts/ptmx would give, which a snapshot can name. */
static int open_terminal(struct held *held, struct streams *streams, struct mount_table *mounts,
			 const struct process_numbers *numbers, struct error *error)
{
	AUTO(path_put) struct path root = { 0 };
	AUTO(path_put) struct path ptmx = { 0 };
	AUTO(file_put) struct file *slave = NULL;
	AUTO(file_put) struct file *master = file_new(NULL, O_RDWR, NULL);

	if (!master)
		return -ENOMEM;

	int result = mount_lookup(mounts, "/dev/pts", &root)
			     ?: mount_lookup(mounts, "/dev/pts/ptmx", &ptmx)
				?: devpts_add(&root, numbers->uid, numbers->gid, master);
	if (result < 0)
		return error_wrap(error, result, "cannot make a terminal in /dev/pts");

	struct tty *tty = tty_of(master);

	file_attach_path(master, &ptmx);
	tty->state.locked = false;
	tty_resize(tty, &(struct winsize){ .ws_row = numbers->rows, .ws_col = numbers->columns });
	result = devpts_open_peer(tty, NULL, O_RDWR | O_NOCTTY, &slave);
	if (result < 0)
		return result;
	held->ports[STDIN_FILENO].file = file_get(master);
	held->ports[STDOUT_FILENO].file = file_get(master);
	for (int fd = 0; fd < STDIO_COUNT; fd++)
		streams->files[fd] = file_get(slave);
	streams->held_terminal = tty;
	return 0;
}

int held_open(struct held *held, struct streams *streams, struct mount_table *mounts,
	      const struct process_numbers *numbers, struct error *error)
{
	streams->count = STDIO_COUNT;

	int result = numbers->terminal ? open_terminal(held, streams, mounts, numbers, error)
				       : open_pipes(held, streams, numbers);
	if (result == 0)
		held_start(held);
	return result;
}

/* Some programs read a pipe that they would leave alone if it were a device. The name is the
 * guest's to replace, and then the closed pipe must do. */
void held_withhold_input(struct held *held, struct streams *streams, struct mount_table *mounts)
{
	AUTO(path_put) struct path path = { 0 };
	struct file *null;

	port_close(&held->ports[STDIN_FILENO]);
	if (mount_lookup(mounts, "/dev/null", &path) < 0 ||
	    !S_ISCHR(path_inode(&path)->attr.mode) || path_inode(&path)->attr.rdev != NULL_DEVICE ||
	    path_open_unchecked(NULL, &path, O_RDONLY, &null) < 0)
		return;
	file_put(streams->files[STDIN_FILENO]);
	streams->files[STDIN_FILENO] = null;
}

void held_close(struct held *held)
{
	for (int fd = 0; fd < STDIO_COUNT; fd++)
		port_close(&held->ports[fd]);
	timer_cancel(&held->turn);
	waitq_wake(&held->changed, WAIT_ANY);
}

static struct tty *terminal_of(const struct held *held)
{
	const struct file *master = held->ports[STDOUT_FILENO].file;

	return master ? tty_of(master) : NULL;
}

size_t held_count_pending(const struct held *held)
{
	size_t count = 0;

	for (int fd = STDOUT_FILENO; fd < STDIO_COUNT; fd++) {
		const struct file *file = held->ports[fd].file;

		if (file)
			count += tty_of(file) ? tty_of(file)->output.length
					      : pipe_length(pipe_of(file));
	}
	return count;
}

bool held_has_writers(const struct held *held)
{
	for (int fd = STDOUT_FILENO; fd < STDIO_COUNT; fd++) {
		struct file *file = held->ports[fd].file;

		if (file && pipe_of(file) && !(file_poll(file, NULL) & POLLHUP))
			return true;
	}
	return false;
}

long held_write(struct held *held, const void *bytes, size_t size)
{
	struct file *file = held->ports[STDIN_FILENO].file;
	struct uio src = uio_local((void *)bytes, size);

	if (held->is_still)
		return -EAGAIN;
	if (!file || (file_poll(file, NULL) & POLLERR))
		return -EPIPE;

	long count = file_write_now(file, &src, 0);

	return count > 0 || count == -EAGAIN ? count : -EPIPE;
}

int held_close_input(struct held *held)
{
	const struct tty *tty = terminal_of(held);

	if (tty)
		return held_write(held, &tty->ldisc.state.termios.c_cc[VEOF], 1) == -EAGAIN
			       ? -EAGAIN
			       : 0;
	if (held->is_still)
		return -EAGAIN;
	port_close(&held->ports[STDIN_FILENO]);
	return 0;
}

void held_resize(struct held *held, const struct winsize *size)
{
	if (terminal_of(held))
		tty_resize(terminal_of(held), size);
}

bool held_is_awaited(const struct held *held)
{
	const struct file *file = held->ports[STDIN_FILENO].file;

	if (!file)
		return false;

	const struct waitq *readers =
		tty_of(file) ? &tty_of(file)->slave_changed : pipe_readers(pipe_of(file));

	list_for_each(struct waiter, waiter, &readers->waiters, link)
		if (waiter->events & POLLIN)
			return true;
	return false;
}

static void check_ports(struct snapshot *snapshot, void *object)
{
	struct held *held = object;

	for (int fd = 0; fd < STDIO_COUNT; fd++) {
		const struct file *file = held->ports[fd].file;
		unsigned needed = fd == STDIN_FILENO ? FILE_WRITABLE : FILE_READABLE;

		snapshot_check(
			snapshot,
			!file || ((pipe_of(file) || tty_is_master(file)) && (file->mode & needed)),
			"a call's stream");
	}
}

void held_snapshot(struct snapshot *snapshot, struct held *held)
{
	for (int fd = 0; fd < STDIO_COUNT; fd++)
		snapshot_file(snapshot, &held->ports[fd].file);
	transcript_snapshot(snapshot, &held->transcript, &held->delivered);
	snapshot_later(snapshot, SNAPSHOT_CONNECT, check_ports, held);
}
