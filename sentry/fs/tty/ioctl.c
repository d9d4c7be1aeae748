/* ioctl_tty(2). Settings asked of the master are the slave's, as on Linux. A pty has no wire, so
 * its output is always drained and a break is sent nowhere. */
#include <fcntl.h>

#include "fs/tty/control.h"
#include "fs/tty/devpts.h"
#include "fs/tty/tty.h"
#include "kernel/uaccess.h"
#include "vfs/fdtable.h"
#include "vfs/readiness.h"

struct tty_call {
	struct tty *tty;
	struct file *file;
	struct task *task;
	unsigned request;
	uint64_t arg;
	bool master;
};

static int answer(const struct tty_call *call, int value)
{
	return file_ioctl_answer(call->task, call->arg, value);
}

static int fetch(const struct tty_call *call, void *to, size_t size)
{
	return copy_from_guest(call->task, to, uaddr(call->arg), size);
}

static int store(const struct tty_call *call, const void *from, size_t size)
{
	return copy_to_guest(call->task, uaddr(call->arg), from, size);
}

static int check_may_change(const struct tty_call *call)
{
	return tty_check_foreground(call->tty, call->task, SIGTTOU);
}

/* Settings. struct termios is the first part of struct termios2; struct termio is narrower. */

/* The C library has stopped declaring struct termio. */
struct narrow_termios {
	uint16_t c_iflag, c_oflag, c_cflag, c_lflag;
	cc_t c_line;
	cc_t c_cc[8];
};

static int get_termio(const struct tty_call *call)
{
	const struct termios2 *now = &call->tty->ldisc.state.termios;
	struct narrow_termios old = { 0 };

	old.c_iflag = now->c_iflag;
	old.c_oflag = now->c_oflag;
	old.c_cflag = now->c_cflag;
	old.c_lflag = now->c_lflag;
	old.c_line = now->c_line;
	for (size_t i = 0; i < ARRAY_SIZE(old.c_cc); i++)
		old.c_cc[i] = now->c_cc[i];
	return store(call, &old, sizeof(old));
}

static tcflag_t with_low_half(tcflag_t flags, unsigned short low)
{
	return (flags & ~(tcflag_t)UINT16_MAX) | low;
}

static int fetch_termio(const struct tty_call *call, struct termios2 *termios)
{
	struct narrow_termios old;

	if (fetch(call, &old, sizeof(old)) < 0)
		return -EFAULT;
	termios->c_iflag = with_low_half(termios->c_iflag, old.c_iflag);
	termios->c_oflag = with_low_half(termios->c_oflag, old.c_oflag);
	termios->c_cflag = with_low_half(termios->c_cflag, old.c_cflag);
	termios->c_lflag = with_low_half(termios->c_lflag, old.c_lflag);
	termios->c_line = old.c_line;
	for (size_t i = 0; i < ARRAY_SIZE(old.c_cc); i++)
		termios->c_cc[i] = old.c_cc[i];
	return 0;
}

static speed_t speed_of(tcflag_t code, speed_t given)
{
	static const speed_t usual[] = { 0,   50,   75,	  110,	134,  150,  200,   300,
					 600, 1200, 1800, 2400, 4800, 9600, 19200, 38400 };
	static const speed_t fast[] = { 0,	 57600,	  115200,  230400,  460800,  500000,
					576000,	 921600,  1000000, 1152000, 1500000, 2000000,
					2500000, 3000000, 3500000, 4000000 };

	if (code == BOTHER)
		return given;
	return code & CBAUDEX ? fast[code & ~CBAUDEX] : usual[code];
}

static void keep_fixed(const struct tty *tty, struct termios2 *termios)
{
	const struct termios2 *old = &tty->ldisc.state.termios;
	const struct termios *fixed = &tty->state.fixed;

	termios->c_iflag ^= (termios->c_iflag ^ old->c_iflag) & fixed->c_iflag;
	termios->c_oflag ^= (termios->c_oflag ^ old->c_oflag) & fixed->c_oflag;
	termios->c_cflag ^= (termios->c_cflag ^ old->c_cflag) & fixed->c_cflag;
	termios->c_lflag ^= (termios->c_lflag ^ old->c_lflag) & fixed->c_lflag;
	for (int i = 0; i < NCCS; i++)
		if (fixed->c_cc[i])
			termios->c_cc[i] = old->c_cc[i];
}

/* `size` says which of the three structs the guest gave. */
static int set_termios(const struct tty_call *call, size_t size, bool flush)
{
	struct termios2 termios = call->tty->ldisc.state.termios;
	int result = check_may_change(call);

	if (result == 0)
		result = size == sizeof(struct narrow_termios) ? fetch_termio(call, &termios)
							       : fetch(call, &termios, size);
	if (result < 0)
		return result;
	keep_fixed(call->tty, &termios);

	tcflag_t input_code = termios.c_cflag >> IBSHIFT & CBAUD;

	termios.c_cflag = (termios.c_cflag & ~(CSIZE | PARENB)) | CS8 | CREAD;
	termios.c_ospeed = speed_of(termios.c_cflag & CBAUD, termios.c_ospeed);
	termios.c_ispeed = input_code ? speed_of(input_code, termios.c_ispeed) : termios.c_ospeed;
	if (flush)
		tty_flush_input(call->tty);
	tty_configure(call->tty, &termios);
	return 0;
}

static int set_fixed(const struct tty_call *call)
{
	const struct cred *cred = call->task->cred;

	if (!cred_capable(cred, CAP_SYS_ADMIN) && !cred_capable(cred, CAP_CHECKPOINT_RESTORE))
		return -EPERM;
	return fetch(call, &call->tty->state.fixed, sizeof(call->tty->state.fixed));
}

static int set_soft_carrier(const struct tty_call *call)
{
	tcflag_t *flags = &call->tty->ldisc.state.termios.c_cflag;
	int on;

	if (fetch(call, &on, sizeof(on)) < 0)
		return -EFAULT;
	*flags = on ? *flags | CLOCAL : *flags & ~CLOCAL;
	return 0;
}

static int set_size(const struct tty_call *call)
{
	struct winsize size;

	if (fetch(call, &size, sizeof(size)) < 0)
		return -EFAULT;
	tty_resize(call->tty, &size);
	return 0;
}

static int set_discipline(const struct tty_call *call)
{
	int discipline;

	return fetch(call, &discipline, sizeof(discipline)) ?: discipline == N_TTY ? 0 : -EINVAL;
}

static long termios_request(const struct tty_call *call)
{
	struct tty *tty = call->tty;

	switch (call->request) {
	case TCGETS:
		return store(call, &tty->ldisc.state.termios, sizeof(struct termios));
	case TCGETS2:
		return store(call, &tty->ldisc.state.termios, sizeof(struct termios2));
	case TCGETA:
		return get_termio(call);
	case TCSETS:
	case TCSETSW:
	case TCSETSF:
		return set_termios(call, sizeof(struct termios), call->request == TCSETSF);
	case TCSETS2:
	case TCSETSW2:
	case TCSETSF2:
		return set_termios(call, sizeof(struct termios2), call->request == TCSETSF2);
	case TCSETA:
	case TCSETAW:
	case TCSETAF:
		return set_termios(call, sizeof(struct narrow_termios), call->request == TCSETAF);
	case TIOCGLCKTRMIOS:
		return store(call, &tty->state.fixed, sizeof(tty->state.fixed));
	case TIOCSLCKTRMIOS:
		return set_fixed(call);
	case TIOCGSOFTCAR:
		return answer(call, !!(tty->ldisc.state.termios.c_cflag & CLOCAL));
	case TIOCSSOFTCAR:
		return set_soft_carrier(call);
	default:
		return -ENOTTY;
	}
}

static long device_request(const struct tty_call *call)
{
	struct tty *tty = call->tty;

	switch (call->request) {
	case TIOCGWINSZ:
		return store(call, &tty->state.size, sizeof(tty->state.size));
	case TIOCSWINSZ:
		return set_size(call);
	case TIOCGETD:
		return answer(call, N_TTY);
	case TIOCSETD:
		return set_discipline(call);
	case TIOCEXCL:
	case TIOCNXCL:
		tty->state.exclusive = call->request == TIOCEXCL;
		return 0;
	case TIOCGEXCL:
		return answer(call, tty->state.exclusive);
	case TIOCGDEV:
		return answer(call, (int)tty_device(tty));
	default:
		return -ENOTTY;
	}
}

/* Queues. */

/* What an end has written is with the other end at once, so only its own input can be flushed. */
static int flush(const struct tty_call *call)
{
	if (call->arg != TCIFLUSH && call->arg != TCOFLUSH && call->arg != TCIOFLUSH)
		return -EINVAL;
	if (call->arg != TCOFLUSH)
		(call->master ? tty_flush_output : tty_flush_input)(call->tty);
	if (call->arg != TCIFLUSH && !call->master)
		tty_report_packet(call->tty, TIOCPKT_FLUSHWRITE, 0);
	return 0;
}

static int control_flow(const struct tty_call *call)
{
	struct tty *tty = call->tty;

	if (call->arg == TCIOFF || call->arg == TCION) {
		cc_t key = tty->ldisc.state.termios.c_cc[call->arg == TCIOFF ? VSTOP : VSTART];

		return key ? (call->master ? tty_inject_input : tty_inject_output)(tty, key) : 0;
	}
	if (call->arg != TCOOFF && call->arg != TCOON)
		return -EINVAL;
	if (call->master) {
		tty->state.input_stopped = call->arg == TCOOFF;
		waitq_wake(&tty->master_changed, POLL_WRITABLE);
	} else if (tty->state.stopped_by_call != (call->arg == TCOOFF)) {
		tty_set_stopped(tty, false, call->arg == TCOOFF);
	}
	return 0;
}

/* As with dev.tty.legacy_tiocsti=0: a narrowed process must not type at a wider one. */
static int fake_input(const struct tty_call *call)
{
	uint8_t byte;

	if (!cred_capable(call->task->cred, CAP_SYS_ADMIN))
		return -EIO;
	if (fetch(call, &byte, sizeof(byte)) < 0)
		return -EFAULT;
	return (call->master ? tty_inject_output : tty_inject_input)(call->tty, byte);
}

static long queue_request(const struct tty_call *call)
{
	const struct tty *tty = call->tty;
	struct task *judged = call->master ? NULL : call->task;

	switch (call->request) {
	case FIONREAD:
		return answer(call, (int)(call->master ? tty->output.length
						       : ldisc_input_count(&tty->ldisc)));
	case TIOCOUTQ:
		return answer(call, 0);
	case TCFLSH:
		return tty_check_foreground(call->tty, judged, SIGTTOU) ?: flush(call);
	case TCXONC:
		return tty_check_foreground(call->tty, judged, SIGTTOU) ?: control_flow(call);
	case TCSBRK:
	case TCSBRKP:
	case TIOCSBRK:
	case TIOCCBRK:
		return tty_check_foreground(call->tty, judged, SIGTTOU);
	case TIOCSTI:
		return fake_input(call);
	default:
		return -ENOTTY;
	}
}

/* Sessions. */

static int take_control(const struct tty_call *call)
{
	bool privileged = cred_capable(call->task->cred, CAP_SYS_ADMIN);

	if (!(call->file->mode & FILE_READABLE) && !privileged)
		return -EPERM;
	return tty_take_control(call->tty, call->task->process, privileged && call->arg == 1);
}

static int set_foreground(const struct tty_call *call)
{
	pid_t number;
	int result = check_may_change(call) ?: fetch(call, &number, sizeof(number));

	if (result < 0)
		return result == -EIO ? -ENOTTY : result;
	return tty_set_foreground(call->tty, call->task, number);
}

static long session_request(const struct tty_call *call)
{
	struct tty *tty = call->tty;
	bool may_ask = call->master || tty_of_process(call->task->process) == tty;

	switch (call->request) {
	case TIOCSCTTY:
		return take_control(call);
	case TIOCNOTTY:
		return call->master ? -ENOTTY : tty_give_up_control(tty, call->task->process);
	case TIOCSPGRP:
		return set_foreground(call);
	case TIOCGPGRP:
		return may_ask ? answer(call, pid_number(tty->foreground, call->task)) : -ENOTTY;
	case TIOCGSID:
		if (!may_ask || !tty->session)
			return -ENOTTY;
		return answer(call, pid_number(tty->session, call->task));
	default:
		return -ENOTTY;
	}
}

/* The master's own. */

static int set_switch(const struct tty_call *call, bool *setting)
{
	int on;

	if (fetch(call, &on, sizeof(on)) < 0)
		return -EFAULT;
	*setting = on;
	return 0;
}

static int open_peer(const struct tty_call *call)
{
	AUTO(file_put) struct file *slave = NULL;
	unsigned flags = call->arg & (O_ACCMODE | O_NOCTTY | O_NONBLOCK | O_APPEND);
	int result = devpts_open_peer(call->tty, call->task, flags, &slave);

	return result < 0 ? result : fd_install(call->task, slave, call->arg & O_CLOEXEC);
}

static long master_request(const struct tty_call *call)
{
	struct tty_state *state = &call->tty->state;

	switch (call->master ? call->request : 0) {
	case TIOCGPTN:
		return answer(call, (int)state->index);
	case TIOCGPTLCK:
		return answer(call, state->locked);
	case TIOCSPTLCK:
		return set_switch(call, &state->locked);
	case TIOCGPKT:
		return answer(call, state->packet_mode);
	case TIOCPKT:
		state->packet_status = 0;
		return set_switch(call, &state->packet_mode);
	case TIOCGPTPEER:
		return open_peer(call);
	case TIOCSIG:
		if (call->arg != SIGINT && call->arg != SIGQUIT && call->arg != SIGTSTP)
			return -EINVAL;
		tty_signal_foreground(call->tty, (int)call->arg);
		return 0;
	default:
		return -ENOTTY;
	}
}

long tty_ioctl(struct file *file, struct task *task, unsigned request, uint64_t arg)
{
	static long (*const groups[])(const struct tty_call *) = {
		termios_request, device_request, queue_request, session_request, master_request,
	};
	const struct tty_call call = {
		tty_of(file), file, task, request, arg, tty_is_master(file)
	};
	long result = -ENOTTY;

	if (call.tty->state.hung_up)
		return request == TIOCSPGRP ? -ENOTTY : -EIO;
	for (size_t i = 0; i < ARRAY_SIZE(groups) && result == -ENOTTY; i++)
		result = groups[i](&call);
	return result;
}
