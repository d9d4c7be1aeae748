/* Terminals in a snapshot. A terminal is loaded whole at its first mention, so that its slave can
 * be found by name at once. Those that were bridged to the host are not made again. The console's
 * settings and session pass to the terminal on which the sandbox is restored. The terminal of an
 * exec has lost whoever sat at it, and hangs up. */
#include "vfs/snapshot.h"
#include "fs/tty/control.h"
#include "fs/tty/devpts.h"
#include "fs/tty/tty.h"
#include "kernel/charge.h"
#include "kernel/pid.h"
#include "vfs/file_snapshot.h"
#include "vfs/open.h"

struct session_link {
	struct tty *tty;
	struct pid *session, *foreground;
};

static void visit_ldisc(struct snapshot *snapshot, struct ldisc_state *state)
{
	SNAPSHOT_FIELD(snapshot, "tty.termios", state->termios);
	SNAPSHOT_FIELD(snapshot, "tty.tail", state->tail);
	SNAPSHOT_FIELD(snapshot, "tty.line", state->line);
	SNAPSHOT_FIELD(snapshot, "tty.head", state->head);
	SNAPSHOT_FIELD(snapshot, "tty.input", state->input);
	SNAPSHOT_FIELD(snapshot, "tty.ends_line", state->ends_line);
	SNAPSHOT_FIELD(snapshot, "tty.column", state->column);
	SNAPSHOT_FIELD(snapshot, "tty.line_column", state->line_column);
	snapshot_bool(snapshot, &state->literal_next);
	snapshot_bool(snapshot, &state->erasing);
	snapshot_check(snapshot, ldisc_state_is_valid(state), "a terminal's input");
}

/* What a bridged terminal leaves behind: its name and size, and what was on its way through. */
static void visit_own_parts(struct snapshot *snapshot, struct tty *tty)
{
	snapshot_path(snapshot, &tty->devpts);
	SNAPSHOT_FIELD(snapshot, "tty.index", tty->state.index);
	SNAPSHOT_FIELD(snapshot, "tty.size", tty->state.size);
	SNAPSHOT_FIELD(snapshot, "tty.packet_status", tty->state.packet_status);
	snapshot_bool(snapshot, &tty->state.packet_mode);
	snapshot_bool(snapshot, &tty->state.slaves_gone);
	snapshot_bool(snapshot, &tty->state.locked);
	snapshot_bool(snapshot, &tty->state.input_stopped);
	ring_snapshot(snapshot, &tty->typed, TTY_QUEUE_MAX);
	ring_snapshot(snapshot, &tty->output, TTY_QUEUE_MAX);
}

static void restore_session(UNUSED struct snapshot *snapshot, void *object)
{
	struct session_link *link = object;

	if (link->session)
		tty_link_session(link->tty, link->session, link->foreground);
	pid_put(link->session);
	pid_put(link->foreground);
	charged_free(link);
}

static void visit_session(struct snapshot *snapshot, struct session_link *link)
{
	snapshot_pid(snapshot, &link->session);
	snapshot_pid(snapshot, &link->foreground);
}

static void link_session_later(struct snapshot *snapshot, const struct session_link *link)
{
	struct session_link *kept = charged_alloc(sizeof(*kept));

	if (!snapshot_check_memory(snapshot, kept))
		return;
	*kept = *link;
	snapshot_later(snapshot, SNAPSHOT_ACTIVATE, restore_session, kept);
}

/* A terminal that has hung up is only ever asked whether it has. */
static void visit(struct snapshot *snapshot, struct tty *tty)
{
	if (tty->state.hung_up)
		return;
	if (!tty->state.bridged)
		visit_own_parts(snapshot, tty);
	SNAPSHOT_FIELD(snapshot, "tty.fixed", tty->state.fixed);
	SNAPSHOT_FIELD(snapshot, "tty.mode", tty->state.mode);
	SNAPSHOT_FIELD(snapshot, "tty.uid", tty->state.uid);
	SNAPSHOT_FIELD(snapshot, "tty.gid", tty->state.gid);
	snapshot_bool(snapshot, &tty->state.exclusive);
	snapshot_bool(snapshot, &tty->state.stopped_by_key);
	snapshot_bool(snapshot, &tty->state.stopped_by_call);
	snapshot_check(snapshot, !(tty->state.mode & ~ALLPERMS), "a terminal's mode");
	visit_ldisc(snapshot, &tty->ldisc.state);
}

static void tty_save(struct snapshot *snapshot, void *object)
{
	struct tty *tty = object;

	snapshot_bool(snapshot, &tty->state.hung_up);
	snapshot_bool(snapshot, &tty->state.bridged);
	visit_session(snapshot, &(struct session_link){ tty, tty->session, tty->foreground });
	if (snapshot_has(snapshot, "tty.console"))
		snapshot_bool(snapshot, &tty->state.console);
	visit(snapshot, tty);
}

static struct tty *given_terminal(struct snapshot *snapshot)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		const struct file *file = snapshot_stdio(snapshot, fd);

		if (file && tty_of(file))
			return tty_get(tty_of(file));
	}
	snapshot_fail(snapshot, -ENOTTY, "it ran on a terminal, and must be restored on one");
	return NULL;
}

/* Older snapshots do not say, but an exec never has the first process's session. */
static bool load_is_console(struct snapshot *snapshot, const struct pid *session)
{
	bool console = !session || session->number == 1;

	if (snapshot_has(snapshot, "tty.console"))
		snapshot_bool(snapshot, &console);
	return console;
}

static void hang_up_session(UNUSED struct snapshot *snapshot, void *tty)
{
	tty_hang_up_session(tty);
}

static void *tty_load(struct snapshot *snapshot)
{
	struct session_link link = { 0 };
	bool hung_up = false;
	bool bridged = false;

	snapshot_bool(snapshot, &hung_up);
	snapshot_bool(snapshot, &bridged);
	visit_session(snapshot, &link);

	bool console = load_is_console(snapshot, link.session) && bridged;
	struct tty *tty = link.tty = console && !hung_up ? given_terminal(snapshot) : tty_new();

	if (!tty)
		return NULL;
	link_session_later(snapshot, &link);
	tty->state.hung_up = hung_up;
	tty->state.bridged = bridged;
	visit(snapshot, tty);
	if (hung_up || console || snapshot_has_failed(snapshot))
		return tty;
	tty->state.hung_up = bridged;
	if (bridged)
		snapshot_later(snapshot, SNAPSHOT_RESUME, hang_up_session, tty);
	else
		snapshot_check(snapshot, devpts_number(tty) == 0, "a terminal's number");
	return tty;
}

static void tty_hold(void *tty)
{
	tty_get(tty);
}

static void tty_drop(void *tty)
{
	tty_put(tty);
}

/* However a slave was opened, it is restored under its name in devpts. */
static void restore_slave(struct snapshot *snapshot, struct tty *tty, struct file *file)
{
	AUTO(path_put) struct path path = { 0 };

	tty->slaves++;
	file->anon.mode = S_IFCHR;
	if (!tty->state.hung_up &&
	    snapshot_check(snapshot, devpts_find_slave(tty, &path) == 0, "a terminal's name"))
		file_attach_path(file, &path);
}

void tty_snapshot(struct snapshot *snapshot, struct file *file)
{
	static const struct snapshot_kind kind = { "terminal", .save = tty_save, .load = tty_load,
						   .get = tty_hold, .put = tty_drop };

	snapshot_ref(snapshot, &kind, &file->private);
	if (!snapshot_check(snapshot, file->private, "a terminal"))
		return;
	if (tty_is_master(file))
		snapshot_opened(snapshot, file, S_IFCHR);
	else if (snapshot_is_loading(snapshot))
		restore_slave(snapshot, file->private, file);
}
