/* Two pumps move the bytes, one each way, with transfers that never wait. A change on any of the
 * three files schedules a turn from the loop, so that no pump runs inside another's wake-up. */
#include "fs/tty/bridge.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/timer.h"
#include "fs/stream/stream.h"
#include "fs/tty/control.h"
#include "fs/tty/devpts.h"
#include "fs/tty/tty.h"
#include "kernel/charge.h"
#include "kernel/uio.h"
#include "vfs/mount.h"
#include "vfs/readiness.h"

#define ROUNDS_PER_TURN 16
#define GATHER_TIME NS_PER_MS

struct port {
	struct tty_bridge *bridge;
	struct file *file; /* NULL once it has closed */
	struct readiness readiness;
};

struct pump {
	size_t start, end; /* what has been read and not yet written */
	char bytes[PAGE_SIZE];
};

struct tty_bridge {
	struct tty *tty;
	struct port keyboard, screen, master;
	struct pump input, output;
	struct timer turn;
	int64_t last_turn;
	struct waitq idle;
};

static void port_close(struct port *port)
{
	readiness_stop(&port->readiness);
	file_put(TAKE(port->file));
}

/* Returns how many bytes moved on either side; or 0, -EAGAIN or an error from one side. */
static long pump_step(struct pump *pump, struct port *from, struct port *to, struct port **failed)
{
	long count;

	if (pump->start == pump->end) {
		struct uio dst = uio_local(pump->bytes, sizeof(pump->bytes));

		count = file_read_now(from->file, &dst, 0);
		pump->start = 0;
		pump->end = MAX(count, 0);
		*failed = from;
	} else {
		struct uio src = uio_local(pump->bytes + pump->start, pump->end - pump->start);

		count = file_write_now(to->file, &src, 0);
		pump->start += MAX(count, 0);
		*failed = to;
	}
	return count;
}

static void hang_up(struct tty_bridge *bridge)
{
	port_close(&bridge->keyboard);
	port_close(&bridge->screen);
	port_close(&bridge->master);
}

/* Says whether there may be more to do at once. */
static bool pump_run(struct pump *pump, struct port *from, struct port *to)
{
	struct tty_bridge *bridge = from->bridge;
	struct port *failed = NULL;
	long count = 1;

	if (!from->file || !to->file)
		return false;
	for (int round = 0; round < ROUNDS_PER_TURN && count > 0; round++)
		count = pump_step(pump, from, to, &failed);
	if (count > 0 || count == -EAGAIN || failed == &bridge->master)
		return count > 0;

	/* Input from a file or a pipe may simply end. A host terminal that has gone is a hang-up.
	 */
	if (failed == &bridge->keyboard && !(file_poll(bridge->screen.file, NULL) & POLL_ALWAYS))
		port_close(failed);
	else
		hang_up(bridge);
	return false;
}

static void take_turn(struct timer *turn)
{
	struct tty_bridge *bridge = container_of(turn, struct tty_bridge, turn);
	bool more = pump_run(&bridge->input, &bridge->keyboard, &bridge->master);

	more |= pump_run(&bridge->output, &bridge->master, &bridge->screen);
	bridge->last_turn = clock_now();
	if (more)
		timer_arm(turn, bridge->last_turn + 1, take_turn);
	waitq_wake(&bridge->idle, WAIT_ANY);
}

/* Programs write to a terminal a line at a time. Output after a pause goes at once; a flood is
 * gathered, so that the host gets a few large writes. */
static void schedule_turn(struct readiness *readiness, UNUSED uint32_t events)
{
	struct port *port = container_of(readiness, struct port, readiness);
	struct tty_bridge *bridge = port->bridge;
	bool gather = port == &bridge->master && bridge->tty->output.length < PAGE_SIZE;
	int64_t due = bridge->last_turn + (gather ? GATHER_TIME : 1);

	if (!bridge->turn.armed || due < bridge->turn.deadline)
		timer_arm(&bridge->turn, due, take_turn);
}

static void port_start(struct port *port, struct tty_bridge *bridge, uint32_t events)
{
	port->bridge = bridge;
	if (port->file && readiness_start(&port->readiness, port->file, events, schedule_turn))
		schedule_turn(&port->readiness, events);
}

/* Takes over the descriptors. */
static int open_host_ports(struct tty_bridge *bridge, const struct tty_bridge_options *options)
{
	int result = stream_open(options->output_fd, 0, 0, &bridge->screen.file);

	if (options->input_fd == options->output_fd) {
		bridge->keyboard.file = result == 0 ? file_get(bridge->screen.file) : NULL;
		return result;
	}
	if (options->input_fd < 0)
		return result;
	return stream_open(options->input_fd, 0, 0, &bridge->keyboard.file) ?: result;
}

static int add_to_private_devpts(uid_t owner, struct file *master)
{
	AUTO(path_put) struct path root = { 0 };
	int result = devpts_new(NULL, &root.dentry);

	if (result < 0)
		return result;
	root.mount = mount_new(root.dentry, "devpts", 0);
	return root.mount ? devpts_add(&root, owner, 0, master) : -ENOMEM;
}

static int open_pty(struct tty_bridge *bridge, struct mount_table *mounts,
		    const struct tty_bridge_options *options)
{
	AUTO(path_put) struct path root = { 0 };
	struct file *master = bridge->master.file = file_new(NULL, O_RDWR, NULL);

	if (!master)
		return -ENOMEM;

	bool named = mount_lookup(mounts, "/dev/pts", &root) == 0 &&
		     devpts_add(&root, options->owner, 0, master) == 0;
	int result = named ? 0 : add_to_private_devpts(options->owner, master);

	if (result < 0)
		return result;
	bridge->tty = tty_get(tty_of(master));
	bridge->tty->state.locked = false;
	bridge->tty->state.bridged = true;
	bridge->tty->state.console = options->console;
	if (!named || !options->console)
		return 0;

	char name[sizeof("/dev/pts/4294967295")];

	snprintf(name, sizeof(name), "/dev/pts/%u", bridge->tty->state.index);
	return mount_bind(mounts, name, "/dev/console", 0);
}

int tty_bridge_new(struct mount_table *mounts, const struct tty_bridge_options *options,
		   struct tty_bridge **made, struct file **slave)
{
	struct tty_bridge *bridge = charged_alloc(sizeof(*bridge));

	if (!bridge) {
		close(options->output_fd);
		if (options->input_fd >= 0 && options->input_fd != options->output_fd)
			close(options->input_fd);
		return -ENOMEM;
	}
	waitq_init(&bridge->idle);

	int result = open_host_ports(bridge, options) ?: open_pty(bridge, mounts, options);

	if (result == 0)
		result = devpts_open_peer(bridge->tty, NULL, O_RDWR | O_NOCTTY, slave);
	if (result < 0) {
		tty_bridge_free(bridge);
		return result;
	}
	port_start(&bridge->keyboard, bridge, POLLIN);
	port_start(&bridge->screen, bridge, POLLOUT);
	port_start(&bridge->master, bridge, POLLIN | POLLOUT);
	*made = bridge;
	return 0;
}

int tty_bridge_control(struct tty_bridge *bridge, struct process *leader)
{
	return tty_take_control(bridge->tty, leader, false);
}

void tty_bridge_resize(struct tty_bridge *bridge, uint16_t rows, uint16_t columns)
{
	tty_resize(bridge->tty, &(struct winsize){ .ws_row = rows, .ws_col = columns });
}

void tty_bridge_drain(struct tty_bridge *bridge, int64_t deadline)
{
	while (bridge->screen.file &&
	       (bridge->tty->output.length > 0 || bridge->output.start != bridge->output.end))
		if (!waitq_wait(&bridge->idle, WAIT_ANY, deadline))
			return;
}

void tty_bridge_free(struct tty_bridge *bridge)
{
	if (!bridge)
		return;
	hang_up(bridge);
	timer_cancel(&bridge->turn);
	if (bridge->tty)
		tty_put(bridge->tty);
	charged_free(bridge);
}
