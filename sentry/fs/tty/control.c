#include "fs/tty/control.h"

#include "fs/tty/tty.h"
#include "kernel/signal.h"
#include "kernel/wait.h"

static bool is_leader(const struct process *process)
{
	return process->session == process->pid;
}

struct tty *tty_of_process(const struct process *process)
{
	return process->has_terminal && process->session ? process->session->terminal : NULL;
}

dev_t tty_device_of_process(const struct process *process)
{
	const struct tty *tty = tty_of_process(process);

	return tty ? tty_device(tty) : 0;
}

struct pid *tty_foreground_of_process(const struct process *process)
{
	const struct tty *tty = tty_of_process(process);

	return tty ? tty->foreground : NULL;
}

int tty_open_controlling(struct file *file, struct task *task)
{
	struct tty *tty = task ? tty_of_process(task->process) : NULL;

	return tty ? tty_open_slave(tty, file, task) : -ENXIO;
}

static void signal_group(struct pid *group, int signo)
{
	siginfo_t info = signal_from_kernel(signo);

	if (group)
		signal_send_group(group, &info);
}

void tty_signal_foreground(struct tty *tty, int signo)
{
	signal_group(tty->foreground, signo);
}

static void release_members(struct pid *session)
{
	list_for_each(struct process, member, &session->session, session_link)
		member->has_terminal = false;
}

/* May free the terminal. */
static void detach(struct tty *tty)
{
	tty->session->terminal = NULL;
	pid_put(TAKE(tty->session));
	pid_put(TAKE(tty->foreground));
	tty_put(tty);
}

void tty_link_session(struct tty *tty, struct pid *session, struct pid *foreground)
{
	tty_get(tty);
	if (tty->session)
		detach(tty);
	if (session->terminal)
		detach(session->terminal); /* one that has hung up */
	tty->session = pid_get(session);
	tty->foreground = pid_get(foreground);
	session->terminal = tty;
}

int tty_take_control(struct tty *tty, struct process *leader, bool steal)
{
	if (is_leader(leader) && tty->session == leader->session)
		return 0;
	if (!is_leader(leader) || tty_of_process(leader) || (tty->session && !steal))
		return -EPERM;

	if (tty->session)
		release_members(tty->session);
	tty_link_session(tty, leader->session, leader->group);
	leader->has_terminal = true;
	return 0;
}

int tty_give_up_control(struct tty *tty, struct process *process)
{
	if (tty_of_process(process) != tty)
		return -ENOTTY;
	process->has_terminal = false;
	if (is_leader(process)) {
		tty_signal_foreground(tty, SIGHUP);
		tty_signal_foreground(tty, SIGCONT);
		release_members(tty->session);
		detach(tty);
	}
	return 0;
}

/* The leader hears at once. The foreground group hears when the leader exits, so the session keeps
 * its link to the dead terminal until then. */
void tty_hang_up_session(struct tty *tty)
{
	static const int signals[] = { SIGHUP, SIGCONT };

	if (!tty->session)
		return;
	release_members(tty->session);
	for (size_t i = 0; i < ARRAY_SIZE(signals) && tty->session->process; i++) {
		siginfo_t info = signal_from_kernel(signals[i]);

		signal_send_process(tty->session->process, &info);
	}
}

void tty_end_session(struct process *leader)
{
	struct tty *tty = leader->pid->terminal;

	if (!tty)
		return;
	tty_signal_foreground(tty, SIGHUP);
	if (tty->state.hung_up)
		tty_signal_foreground(tty, SIGCONT);
	release_members(tty->session);
	detach(tty);
}

int tty_check_foreground(struct tty *tty, struct task *task, int signo)
{
	if (!task || tty_of_process(task->process) != tty ||
	    task->process->group == tty->foreground)
		return 0;
	if (signal_is_held_off(task, signo))
		return signo == SIGTTIN ? -EIO : 0;
	if (group_is_orphaned(task->process->group))
		return -EIO;
	signal_group(task->process->group, signo);
	return -ERESTARTSYS;
}

int tty_set_foreground(struct tty *tty, struct task *task, pid_t number)
{
	if (number < 0)
		return -EINVAL;
	if (tty_of_process(task->process) != tty)
		return -ENOTTY;

	struct pid *group = pid_find(task->pid->space, number);

	if (!group)
		return -ESRCH;

	const struct process *member = list_first(&group->group, struct process, group_link);

	if (!member)
		member = group->process;
	if (!member)
		return -ESRCH;
	if (member->session != tty->session)
		return -EPERM;
	pid_get(group);
	pid_put(tty->foreground);
	tty->foreground = group;
	return 0;
}
