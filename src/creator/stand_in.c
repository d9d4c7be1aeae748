#include "creator/stand_in.h"

#include "base/auto.h"
#include "base/io.h"
#include "creator/caller.h"
#include "creator/facade.h"
#include "creator/title.h"
#include "host/child.h"
#include "oci/cgroup.h"
#include "protocol/message.h"
#include "protocol/status.h"
#include "sandbox/control.h"

#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#define NOTICE_WAIT_MS 200

struct post {
	int connection, terminal, signals;
	int caller; /* a pidfd, if the run is to die with it; or -1 */
};

static void ask(const struct post *post, enum message_type type, int value, const void *body,
		size_t size)
{
	AUTO(message_release)
	struct message request = { .header = { .type = type, .value = value } };

	buffer_pack_string(&request.body, NULL);
	buffer_add(&request.body, body, size);
	message_send(post->connection, &request, MSG_DONTWAIT);
}

static void report_size(const struct post *post)
{
	struct winsize size;

	if (post->terminal >= 0 && ioctl(post->terminal, TIOCGWINSZ, &size) == 0)
		ask(post, MESSAGE_RESIZE, 0, &size, sizeof(size));
}

static void pass_signal(const struct post *post)
{
	struct signalfd_siginfo info;

	if (read(post->signals, &info, sizeof(info)) != sizeof(info))
		return;
	/* A notice that nobody reads raises SIGPIPE, which is no business of the guest's. */
	if (info.ssi_signo == SIGPIPE && info.ssi_pid == (uint32_t)getpid())
		return;
	if (info.ssi_signo == SIGWINCH && post->terminal >= 0)
		report_size(post);
	else
		ask(post, MESSAGE_SIGNAL, (int)info.ssi_signo, NULL, 0);
}

/* A raw terminal does not return the carriage by itself. A reader that lags loses the notice, so
 * that it cannot hold up the exit. */
static void print_notice(const struct post *post, const struct buffer *text)
{
	AUTO(buffer_fini) struct buffer line = { 0 };
	bool raw = post->terminal >= 0 && isatty(STDERR_FILENO);
	struct pollfd room = { .fd = STDERR_FILENO, .events = POLLOUT };

	for (size_t i = 0; i < text->size; i++) {
		if (raw && text->data[i] == '\n')
			buffer_add_text(&line, "\r");
		buffer_add(&line, &text->data[i], 1);
	}
	if (poll(&room, 1, NOTICE_WAIT_MS) > 0)
		io_write_all(STDERR_FILENO, line.data, line.size);
}

static void hear_warden(const struct post *post)
{
	AUTO(message_release) struct message message = { 0 };

	if (control_receive(post->connection, &message) < 0)
		_exit(STATUS_KILLED);
	if (message.header.type == MESSAGE_EXITED)
		_exit(message.header.value);
	if (message.header.type == MESSAGE_NOTICE)
		print_notice(post, &message.body);
}

static _Noreturn void keep_post(const struct post *post)
{
	struct pollfd sources[] = { { .fd = post->connection, .events = POLLIN },
				    { .fd = post->signals, .events = POLLIN },
				    { .fd = post->caller, .events = POLLIN } };

	for (;;) {
		if (poll(sources, ARRAY_SIZE(sources), -1) <= 0)
			continue;
		if (sources[0].revents)
			hear_warden(post);
		if (sources[1].revents)
			pass_signal(post);
		if (sources[2].revents)
			_exit(STATUS_KILLED);
	}
}

/* Only standard error is kept, so that a guest which closes the others is seen to have. */
static int take_streams(const struct stand_in_request *request)
{
	bool own_terminal = request->terminal >= 0 && request->io->console_socket;

	/* As its controlling process, the stand-in hears of resizing and of a hang-up. */
	if (own_terminal && (ioctl(request->terminal, TIOCSCTTY, 0) < 0 ||
			     dup2(request->terminal, STDERR_FILENO) < 0))
		return -errno;
	return child_silence(STDIN_FILENO) ?: child_silence(STDOUT_FILENO);
}

static int take_post(struct post *post, const struct stand_in_request *request, struct error *error)
{
	sigset_t all;

	sigfillset(&all);
	setsid();
	title_set("picket-stand-in", request->id);
	post->signals = signalfd(-1, &all, SFD_CLOEXEC);

	int result = post->signals < 0 ? -errno : take_streams(request);
	if (result < 0)
		return error_wrap(error, result, "cannot start the stand-in");
	return request->container ? facade_enter(request->container, error) : 0;
}

static bool has_whole_facade(const struct stand_in_request *request)
{
	return request->container && facade_is_whole(request->container);
}

static _Noreturn void stand_in_main(const struct stand_in_request *request, int leash)
{
	struct error error = { 0 };
	struct message release = { 0 };
	struct post post = { .connection = request->connection,
			     .terminal = request->terminal,
			     .caller = request->io->foreground ? caller_pidfd() : -1 };
	int kept[] = { post.connection, post.terminal, post.caller, leash };

	child_close_others(kept, ARRAY_SIZE(kept));

	int result = take_post(&post, request, &error);

	child_report(leash, result, &error);
	result = result ?: message_receive(leash, &release, 0);
	if (result == 0 && has_whole_facade(request)) {
		result = facade_finish(request->container, &error);
		child_report(leash, result, &error);
	}
	if (result < 0)
		_exit(STATUS_OWN_FAILURE);
	close(leash);
	report_size(&post);
	keep_post(&post);
}

/* With every signal blocked from the first instruction, none is lost or fatal. */
static pid_t fork_blocked(const struct stand_in_request *request, int *entered, struct error *error)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);

	pid_t pid = request->container
			    ? facade_fork(request->container, entered, error)
			    : cgroup_clone(request->cgroup, CLONE_PARENT, entered, error);
	if (pid != 0)
		sigprocmask(SIG_SETMASK, &before, NULL);
	return pid;
}

int stand_in_start(struct stand_in *stand_in, const struct stand_in_request *request,
		   struct error *error)
{
	AUTO(close) int ours = -1;
	AUTO(close) int theirs = -1;
	int entered = 0;
	int result = child_socket_pair(&ours, &theirs, error);
	pid_t pid = result ?: fork_blocked(request, &entered, error);

	if (pid < 0)
		return pid;
	if (entered < 0) {
		child_report(theirs, entered, error);
		_exit(STATUS_OWN_FAILURE);
	}
	if (pid == 0)
		stand_in_main(request, theirs);
	fd_close(&theirs);
	*stand_in = (struct stand_in){ pid, fd_take(&ours), has_whole_facade(request) };
	result = caller_hand_over(CHILD_STAND_IN, pid, error)
			 ?: child_await_report(stand_in->leash, "the stand-in", error);
	if (result < 0)
		stand_in_abandon(stand_in);
	return result;
}

int stand_in_release(struct stand_in *stand_in, struct error *error)
{
	child_report(stand_in->leash, 0, error);

	int result = stand_in->reports_again
			     ? child_await_report(stand_in->leash, "the stand-in", error)
			     : 0;
	fd_close(&stand_in->leash);
	return result;
}

void stand_in_abandon(struct stand_in *stand_in)
{
	kill(stand_in->pid, SIGKILL);
	fd_close(&stand_in->leash);
}
