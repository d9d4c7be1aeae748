/* A pseudo-terminal: both of its ends, and the line discipline between them.
 *
 *	master write -> typed -> line discipline -> slave read
 *	master read <- output <- line discipline <- slave write
 *
 * Every terminal that a guest sees is one of these. It is made when /dev/ptmx is opened and hung up
 * for good when that file closes. References are held by open files and by the session that it
 * controls. tty.c moves the bytes, ioctl.c has the requests, control.c has job control, and
 * devpts.c the numbers and names. */
#pragma once

#include <asm/termbits.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/waitq.h"
#include "fs/tty/ldisc.h"
#include "kernel/ring.h"
#include "vfs/file.h"
#include "vfs/path.h"

#define TTY_CURRENT_DEVICE makedev(5, 0)
#define TTY_PTMX_DEVICE makedev(5, 2)
#define TTY_SLAVE_MAJOR 136
#define TTY_QUEUE_MAX (64 * KIB) /* of `typed` and of `output` */

/* What a terminal remembers beside its queues and its links to other objects. */
struct tty_state {
	struct winsize size;
	struct termios
		fixed; /* TIOCSLCKTRMIOS: the settings that are not zero here cannot change */
	unsigned index; /* N in /dev/pts/N */
	uint64_t serial; /* tells it from earlier terminals with that index */
	mode_t mode;
	uid_t uid;
	gid_t gid;

	bool bridged; /* its master is a terminal of the host */
	bool console; /* and it is that of the container's first run */
	bool hung_up; /* the master has closed */
	bool slaves_gone; /* the slave was open, and is not now */
	bool locked; /* until unlockpt() */
	bool exclusive; /* TIOCEXCL */
	bool stopped_by_key, stopped_by_call; /* output, by VSTOP and by tcflow() */
	bool input_stopped; /* by tcflow() on the master */
	bool packet_mode;
	uint8_t packet_status; /* TIOCPKT_* bits that the master has not read */
};

struct tty {
	unsigned references;
	struct tty_state state;
	struct ldisc ldisc;
	struct ring typed; /* what the line discipline has had no room for yet */
	struct ring output;
	unsigned slaves; /* open files */
	struct waitq slave_changed, master_changed;

	struct path devpts; /* the root of its instance */
	struct pid *session, *foreground; /* each a reference, or NULL */
};

/* Returns a terminal with one reference and no name yet, or NULL. */
struct tty *tty_new(void);

static inline struct tty *tty_get(struct tty *tty)
{
	tty->references++;
	return tty;
}

void tty_put(struct tty *tty);
DEFINE_AUTO(struct tty *, tty_put)

static inline dev_t tty_device(const struct tty *tty)
{
	return makedev(TTY_SLAVE_MAJOR, tty->state.index);
}

/* Make `file` an end of the terminal. There is only ever one master. `task` may be NULL. */
void tty_open_master(struct tty *tty, struct file *file);
int tty_open_slave(struct tty *tty, struct file *file, struct task *task);

/* Borrows the terminal of either end, or returns NULL. */
struct tty *tty_of(const struct file *file);
bool tty_is_master(const struct file *file);

/* These change the terminal and tell whoever must know. */
void tty_configure(struct tty *tty, const struct termios2 *termios);
void tty_resize(struct tty *tty, const struct winsize *size);
void tty_flush_input(struct tty *tty);
void tty_flush_output(struct tty *tty);
void tty_set_stopped(struct tty *tty, bool by_key, bool by_call);

/* In packet mode, gives the master TIOCPKT_* bits, in place of any unread `replaced` ones. */
void tty_report_packet(struct tty *tty, uint8_t status, uint8_t replaced);

/* Sends one byte towards the slave's reader, or the master's, past any flow control. */
int tty_inject_input(struct tty *tty, uint8_t byte);
int tty_inject_output(struct tty *tty, uint8_t byte);

/* Operations that both ends share. */
SUSPENDS long tty_ioctl(struct file *file, struct task *task, unsigned request, uint64_t arg);
void tty_snapshot(struct snapshot *snapshot, struct file *file);
