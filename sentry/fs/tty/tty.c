#include "fs/tty/tty.h"

#include <stdio.h>
#include <string.h>

#include "fs/tty/control.h"
#include "fs/tty/devpts.h"
#include "kernel/charge.h"
#include "kernel/uio.h"
#include "kernel/wait.h"
#include "vfs/file_snapshot.h"
#include "vfs/readiness.h"

#define TYPING_STEP KIB /* one key can cost the echo of a whole line */
#define WRITABLE_ROOM 256
#define NS_PER_VTIME (100 * NS_PER_MS)
#define DEFAULT_STOP_KEY 0x13
#define DEFAULT_START_KEY 0x11

static const struct file_ops master_ops, slave_ops;

static size_t room_in(const struct ring *queue)
{
	return TTY_QUEUE_MAX - MIN(queue->length, TTY_QUEUE_MAX);
}

static bool is_stopped(const struct tty *tty)
{
	return tty->state.stopped_by_key || tty->state.stopped_by_call;
}

static bool slave_can_write(const struct tty *tty)
{
	return !is_stopped(tty) && room_in(&tty->output) >= WRITABLE_ROOM;
}

static bool master_can_write(const struct tty *tty)
{
	return !tty->state.input_stopped && room_in(&tty->typed) >= WRITABLE_ROOM;
}

void tty_report_packet(struct tty *tty, uint8_t status, uint8_t replaced)
{
	if (!tty->state.packet_mode)
		return;
	tty->state.packet_status = (tty->state.packet_status & ~replaced) | status;
	waitq_wake(&tty->master_changed, POLL_READABLE | POLLPRI);
}

void tty_set_stopped(struct tty *tty, bool by_key, bool by_call)
{
	bool was_stopped = is_stopped(tty);

	tty->state.stopped_by_key = by_key;
	tty->state.stopped_by_call = by_call;
	if (was_stopped == is_stopped(tty))
		return;
	tty_report_packet(tty, was_stopped ? TIOCPKT_START : TIOCPKT_STOP,
			  TIOCPKT_START | TIOCPKT_STOP);
	if (was_stopped)
		waitq_wake(&tty->slave_changed, POLL_WRITABLE);
}

void tty_flush_output(struct tty *tty)
{
	ring_consume(&tty->output, tty->output.length);
	tty_report_packet(tty, TIOCPKT_FLUSHWRITE, 0);
	waitq_wake(&tty->slave_changed, POLL_WRITABLE);
}

void tty_flush_input(struct tty *tty)
{
	ldisc_flush_input(&tty->ldisc);
	ring_consume(&tty->typed, tty->typed.length);
	tty_report_packet(tty, TIOCPKT_FLUSHREAD, 0);
	waitq_wake(&tty->master_changed, POLL_WRITABLE);
}

/* A writer has made sure of room. An echo that finds none is dropped, as on Linux. */
static void emit(struct ldisc *ldisc, const uint8_t *bytes, size_t count)
{
	struct tty *tty = container_of(ldisc, struct tty, ldisc);

	if (count <= room_in(&tty->output))
		(void)ring_append(&tty->output, bytes, count);
}

static void interrupt(struct ldisc *ldisc, int signal, bool keep)
{
	struct tty *tty = container_of(ldisc, struct tty, ldisc);

	tty_signal_foreground(tty, signal);
	if (!keep) {
		tty_flush_output(tty);
		tty_report_packet(tty, TIOCPKT_FLUSHREAD, 0);
	}
}

static void flow(struct ldisc *ldisc, bool stop)
{
	struct tty *tty = container_of(ldisc, struct tty, ldisc);

	tty_set_stopped(tty, stop, tty->state.stopped_by_call);
}

/* Gives the line discipline as many typed bytes as it will take. */
static void feed(struct tty *tty)
{
	bool was_full = !master_can_write(tty);
	size_t output = tty->output.length;
	size_t total = 0;
	size_t taken = 1;

	while (tty->typed.length > 0 && taken > 0) {
		struct iovec spans[RING_SPANS];

		ring_spans(&tty->typed, 0, tty->typed.length, spans);
		taken = ldisc_receive(&tty->ldisc, spans[0].iov_base, spans[0].iov_len);
		ring_consume(&tty->typed, taken);
		total += taken;
	}
	if (total && ldisc_has_input(&tty->ldisc))
		waitq_wake(&tty->slave_changed, POLL_READABLE);
	if (tty->output.length != output)
		waitq_wake(&tty->master_changed, POLL_READABLE);
	if (was_full && master_can_write(tty))
		waitq_wake(&tty->master_changed, POLL_WRITABLE);
}

int tty_inject_input(struct tty *tty, uint8_t byte)
{
	int result = room_in(&tty->typed) ? ring_append(&tty->typed, &byte, 1) : -EAGAIN;

	feed(tty);
	return result;
}

int tty_inject_output(struct tty *tty, uint8_t byte)
{
	int result = room_in(&tty->output) ? ring_append(&tty->output, &byte, 1) : -EAGAIN;

	waitq_wake(&tty->master_changed, POLL_READABLE);
	return result;
}

static bool has_usual_flow_keys(const struct termios2 *termios)
{
	return (termios->c_iflag & IXON) && termios->c_cc[VSTOP] == DEFAULT_STOP_KEY &&
	       termios->c_cc[VSTART] == DEFAULT_START_KEY;
}

void tty_configure(struct tty *tty, const struct termios2 *termios)
{
	const struct termios2 *old = &tty->ldisc.state.termios;
	bool flow_keys = has_usual_flow_keys(termios);

	if (flow_keys != has_usual_flow_keys(old))
		tty_report_packet(tty, flow_keys ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP,
				  TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
	if ((old->c_lflag | termios->c_lflag) & EXTPROC)
		tty_report_packet(tty, TIOCPKT_IOCTL, 0);
	if (!(termios->c_iflag & IXON))
		tty_set_stopped(tty, false, tty->state.stopped_by_call);

	ldisc_configure(&tty->ldisc, termios);
	feed(tty);
	if (ldisc_has_input(&tty->ldisc))
		waitq_wake(&tty->slave_changed, POLL_READABLE);
}

void tty_resize(struct tty *tty, const struct winsize *size)
{
	if (memcmp(size, &tty->state.size, sizeof(*size)) == 0)
		return;
	tty->state.size = *size;
	tty_signal_foreground(tty, SIGWINCH);
}

/* The slave. */

static long take_input(struct tty *tty, struct uio *dst)
{
	uint8_t bytes[LDISC_INPUT_SIZE];
	size_t span;
	size_t count = ldisc_peek(&tty->ldisc, bytes, MIN(dst->left, sizeof(bytes)), &span);

	if (count && uio_copy_out(dst, bytes, count) != (long)count)
		return -EFAULT;
	ldisc_consume(&tty->ldisc, span);
	feed(tty);
	return (long)count;
}

/* Returns 0 once there is input, or -ETIMEDOUT when `timeout` passes first. */
static int wait_for_input(struct tty *tty, const struct file_io *io, int64_t timeout)
{
	int64_t deadline = ns_add(clock_now(), timeout);
	int result = 0;

	while (!ldisc_has_input(&tty->ldisc)) {
		if (tty->state.hung_up)
			return -EIO;
		if (result < 0)
			return result;
		if (timeout == 0)
			return -ETIMEDOUT;
		if (io->nonblock)
			return -EAGAIN;
		result = task_wait(io->task, &tty->slave_changed, POLLIN, deadline);
	}
	return 0;
}

/* Without VMIN, VTIME limits the whole read. With it, VTIME is the longest gap between bytes. */
static int64_t input_timeout(const struct tty *tty, long so_far)
{
	const cc_t *settings = tty->ldisc.state.termios.c_cc;

	if (ldisc_is_canonical(&tty->ldisc))
		return NO_DEADLINE;
	if (settings[VMIN] > 0 && (so_far == 0 || settings[VTIME] == 0))
		return NO_DEADLINE;
	return settings[VTIME] * NS_PER_VTIME;
}

static long slave_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct tty *tty = file->private;
	long total = 0;

	if (tty->state.hung_up)
		return 0;

	long result = tty_check_foreground(tty, io->task, SIGTTIN);

	while (result == 0 && dst->left > 0) {
		result = wait_for_input(tty, io, input_timeout(tty, total)) ?: take_input(tty, dst);
		if (result <= 0)
			break;
		total += result;
		if (!ldisc_is_canonical(&tty->ldisc) && total < tty->ldisc.state.termios.c_cc[VMIN])
			result = 0;
	}
	return total || result == -ETIMEDOUT ? total : result;
}

static long put_output(struct tty *tty, struct uio *src)
{
	uint8_t bytes[PAGE_SIZE];
	struct uio ahead = *src;
	long count = uio_copy_in(&ahead, bytes, sizeof(bytes));

	if (count < 0)
		return count;

	size_t room = MIN(room_in(&tty->output), (size_t)count * LDISC_EXPANSION_MAX);

	if (ring_reserve(&tty->output, room) < 0)
		return -ENOMEM;
	count = (long)ldisc_transmit(&tty->ldisc, bytes, count, room);
	uio_advance(src, count);
	waitq_wake(&tty->master_changed, POLL_READABLE);
	return count;
}

static long slave_write(struct file *file, struct uio *src, struct file_io *io)
{
	struct tty *tty = file->private;
	long result = tty->state.hung_up ? -EIO : 0;
	long total = 0;

	if (result == 0 && (tty->ldisc.state.termios.c_lflag & TOSTOP))
		result = tty_check_foreground(tty, io->task, SIGTTOU);
	while (result >= 0 && src->left > 0) {
		if (tty->state.hung_up)
			result = -EIO;
		else if (slave_can_write(tty))
			result = put_output(tty, src);
		else
			result = file_io_wait(io, &tty->slave_changed, POLLOUT);
		total += MAX(result, 0);
		/* Output that processing swallows never fills the queue. */
		if (result > 0 && src->left > 0 && total > (long)TTY_QUEUE_MAX)
			result = file_io_pause(io);
	}
	return total ? total : result;
}

static bool slave_can_read(const struct tty *tty)
{
	const cc_t *settings = tty->ldisc.state.termios.c_cc;

	if (!ldisc_has_input(&tty->ldisc))
		return false;
	return ldisc_is_canonical(&tty->ldisc) || settings[VTIME] > 0 ||
	       ldisc_input_count(&tty->ldisc) >= settings[VMIN];
}

static unsigned slave_poll(struct file *file, struct poll_table *table)
{
	struct tty *tty = file->private;

	poll_watch(table, &tty->slave_changed);
	if (tty->state.hung_up)
		return POLL_READABLE | POLL_WRITABLE | POLL_ALWAYS;
	return (slave_can_read(tty) ? POLL_READABLE : 0) |
	       (slave_can_write(tty) ? POLL_WRITABLE : 0);
}

static void slave_release(struct file *file)
{
	struct tty *tty = file->private;

	if (--tty->slaves == 0) {
		tty->state.slaves_gone = true;
		waitq_wake(&tty->master_changed, POLL_READABLE | POLL_WRITABLE | POLLHUP);
	}
	tty_put(tty);
}

int tty_open_slave(struct tty *tty, struct file *file, struct task *task)
{
	if (tty->state.hung_up || tty->state.locked)
		return -EIO;
	if (tty->state.exclusive && task && !cred_capable(task->cred, CAP_SYS_ADMIN))
		return -EBUSY;
	tty->slaves++;
	tty->state.slaves_gone = false;
	file_set_ops(file, &slave_ops, tty_get(tty));
	return 0;
}

/* The master. */

/* In packet mode a read gives a status byte alone, or a zero and then data. */
static long take_output(struct tty *tty, struct uio *dst)
{
	uint8_t status = tty->state.packet_status;
	long header = tty->state.packet_mode ? uio_copy_out(dst, &status, 1) : 0;

	if (header < 0)
		return header;
	tty->state.packet_status = 0;
	if (status || dst->left == 0)
		return header;

	bool was_full = !slave_can_write(tty);
	long count = ring_copy_out(&tty->output, 0, MIN(dst->left, tty->output.length), dst);

	if (count < 0)
		return count;
	ring_consume(&tty->output, count);
	if (was_full)
		waitq_wake(&tty->slave_changed, POLL_WRITABLE);
	return header + count;
}

static long master_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct tty *tty = file->private;

	if (dst->left == 0)
		return 0;
	while (tty->output.length == 0 && !tty->state.packet_status) {
		int result = tty->state.slaves_gone
				     ? -EIO
				     : file_io_wait(io, &tty->master_changed, POLLIN);

		if (result < 0)
			return result;
	}
	return take_output(tty, dst);
}

static long master_write(struct file *file, struct uio *src, struct file_io *io)
{
	struct tty *tty = file->private;
	long result = 0;
	long total = 0;

	while (result >= 0 && src->left > 0) {
		if (master_can_write(tty))
			result = ring_fill(&tty->typed, src,
					   MIN(MIN(src->left, TYPING_STEP), room_in(&tty->typed)));
		else
			result = file_io_wait(io, &tty->master_changed, POLLOUT);
		total += MAX(result, 0);
		feed(tty);
		if (result > 0 && src->left > 0 && total > (long)PAGE_SIZE)
			result = file_io_pause(io);
	}
	return total ? total : result;
}

static unsigned master_poll(struct file *file, struct poll_table *table)
{
	struct tty *tty = file->private;

	poll_watch(table, &tty->master_changed);
	return (tty->output.length ? POLL_READABLE : 0) |
	       (tty->state.packet_status ? POLL_READABLE | POLLPRI : 0) |
	       (master_can_write(tty) ? POLL_WRITABLE : 0) | (tty->state.slaves_gone ? POLLHUP : 0);
}

static int master_describe(struct file *file, char *text, size_t size)
{
	return snprintf(text, size, "tty-index:\t%u\n", tty_of(file)->state.index);
}

static void master_release(struct file *file)
{
	struct tty *tty = file->private;

	tty->state.hung_up = true;
	tty_flush_input(tty);
	devpts_remove(tty);
	tty_hang_up_session(tty);
	waitq_wake(&tty->slave_changed, POLL_READABLE | POLL_WRITABLE | POLL_ALWAYS);
	tty_put(tty);
}

void tty_open_master(struct tty *tty, struct file *file)
{
	file_set_ops(file, &master_ops, tty_get(tty));
}

struct tty *tty_of(const struct file *file)
{
	return file->ops == &master_ops || file->ops == &slave_ops ? file->private : NULL;
}

bool tty_is_master(const struct file *file)
{
	return file->ops == &master_ops;
}

struct tty *tty_new(void)
{
	static const struct ldisc_ops ldisc_ops = { emit, interrupt, flow };
	struct tty *tty = charged_alloc(sizeof(*tty));

	if (!tty)
		return NULL;
	tty->references = 1;
	tty->state.locked = true;
	ldisc_init(&tty->ldisc, &ldisc_ops);
	waitq_init(&tty->slave_changed);
	waitq_init(&tty->master_changed);
	return tty;
}

void tty_put(struct tty *tty)
{
	if (--tty->references > 0)
		return;
	devpts_remove(tty);
	path_put(&tty->devpts);
	ring_fini(&tty->typed);
	ring_fini(&tty->output);
	charged_free(tty);
}

static const struct file_ops master_ops = {
	.name = "pty-master",
	.read = master_read,
	.write = master_write,
	.poll = master_poll,
	.ioctl = tty_ioctl,
	.describe = master_describe,
	.snapshot = tty_snapshot,
	.release = master_release,
};
FILE_KIND(master_ops);

static const struct file_ops slave_ops = {
	.name = "pty-slave",
	.read = slave_read,
	.write = slave_write,
	.poll = slave_poll,
	.ioctl = tty_ioctl,
	.snapshot = tty_snapshot,
	.release = slave_release,
};
FILE_KIND(slave_ops);
