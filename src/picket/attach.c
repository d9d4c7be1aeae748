/* picket attach. Input and output each move when they can, so that neither holds up the other. */
#include "base/auto.h"
#include "picket/foreground.h"
#include "picket/output.h"
#include "picket/result.h"
#include "picket/verb.h"
#include "protocol/status.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#define LEAVE_KEY '\x1d' /* Ctrl-] */
#define GOING_ON (STATUS_MAX + 1)

static const struct option_spec options[] = {
	{ "close-input", 0, &option_flag, 0, NULL,
	  "when the input ends, close the call's too, and wait for the call" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "attach [OPTIONS] ID CALL",
	.about =
		"Feeds a detached call, and shows the output that no earlier attach has shown.\n"
		"If the call ends, it exits with its status. If the input ends first, it exits with 0\n"
		"once the call waits for more. On a terminal, Ctrl-] leaves the call running.\n\n"
		"  picket exec --detach --id py agent python3 -i\n"
		"  echo 'print(6 * 7)' | picket attach agent py",
	.options = options,
	.min_operands = 2,
	.max_operands = 2,
};

struct client {
	struct call_watch watch;
	int socket, signals;
	bool closes_input, is_raw;
	bool is_input_over, is_leaving, is_resized;
	bool has_piece; /* one that is yet to be sent */
	enum call_input kind;
	size_t size;
	char bytes[CALL_PIECE_MAX];
};

static int read_input(struct client *client, struct error *error)
{
	ssize_t count = read(STDIN_FILENO, client->bytes, sizeof(client->bytes));

	if (count < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : error_errno(error, "standard input");

	const char *key = client->is_raw ? memchr(client->bytes, LEAVE_KEY, count) : NULL;

	client->size = key ? key - client->bytes : count;
	client->kind = count		      ? CALL_INPUT_BYTES
		       : client->closes_input ? CALL_INPUT_CLOSE
					      : CALL_INPUT_DONE;
	client->is_leaving = key;
	client->is_input_over = !count;
	client->has_piece = true;
	return 0;
}

static void send_input(struct client *client)
{
	struct winsize size;

	if (client->is_resized)
		client->is_resized = ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 &&
				     sandbox_call_send(client->socket, CALL_INPUT_RESIZE, &size,
						       sizeof(size)) == -EAGAIN;
	if (!client->has_piece)
		return;

	int status = sandbox_call_send(client->socket, client->kind, client->bytes, client->size);

	client->has_piece = status == -EAGAIN;
	client->is_input_over |= status < 0 && status != -EAGAIN;
}

/* These two return GOING_ON, an exit status or a negative errno. */
static int take_signal(struct client *client)
{
	struct signalfd_siginfo info;

	if (read(client->signals, &info, sizeof(info)) != sizeof(info))
		return GOING_ON;
	client->is_resized = true;
	return info.ssi_signo == SIGWINCH ? GOING_ON : STATUS_SIGNAL_BASE + (int)info.ssi_signo;
}

static int take_output(struct client *client, struct error *error)
{
	int kind = output_pass(client->socket, error);

	if (kind == CALL_OUTPUT_END)
		return result_collect(&client->watch, -1, error);
	return kind == CALL_OUTPUT_IDLE ? 0 : kind < 0 ? kind : GOING_ON;
}

static int converse(struct client *client, struct error *error)
{
	int status = GOING_ON;

	while (status == GOING_ON) {
		send_input(client);
		if (client->is_leaving)
			return 0;

		bool is_blocked = client->has_piece || client->is_resized;
		struct pollfd sources[] = {
			{ client->socket, POLLIN | (is_blocked ? POLLOUT : 0), 0 },
			{ is_blocked || client->is_input_over ? -1 : STDIN_FILENO, POLLIN, 0 },
			{ client->signals, POLLIN, 0 },
		};

		if (TEMP_FAILURE_RETRY(poll(sources, ARRAY_SIZE(sources), -1)) < 0)
			return error_errno(error, "poll");
		if (sources[1].revents && read_input(client, error) < 0)
			return -EIO;
		if (sources[2].revents)
			status = take_signal(client);
		else if (sources[0].revents & ~POLLOUT)
			status = take_output(client, error);
	}
	return status;
}

/* A signal that would end this process must let it put the terminal back first. */
static int watch_signals(struct error *error)
{
	static const int watched[] = { SIGWINCH, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(watched); i++)
		sigaddset(&set, watched[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);

	int signals = signalfd(-1, &set, SFD_CLOEXEC);

	return signals < 0 ? error_errno(error, "signalfd") : signals;
}

static int attach(struct client *client, const struct sandbox_host *host, const char *id,
		  const char *name, struct error *error)
{
	AUTO(terminal_restore) struct terminal terminal = { 0 };
	int status = sandbox_call_watch(host, id, name, &client->watch, error);

	if (status < 0)
		return status;
	client->socket =
		sandbox_call_attach(host, id, name, ATTACH_FOLLOW | ATTACH_INTERACT, error);
	if (client->socket < 0)
		return client->socket;
	if ((client->watch.result.facts.flags & CALL_ON_TERMINAL) && isatty(STDIN_FILENO)) {
		client->signals = watch_signals(error);
		status =
			client->signals < 0 ? client->signals : terminal_make_raw(&terminal, error);
		client->is_raw = client->is_resized = terminal.is_raw;
	}
	return status ?: converse(client, error);
}

int verb_attach(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct client client = { .watch = CALL_WATCH_INIT, .socket = -1, .signals = -1 };
	int status = verb_parse_for(globals, &syntax, &client.closes_input, argc, argv, error);

	if (status > 0)
		status = attach(&client, &globals->host, argv[status], argv[status + 1], error);
	call_watch_fini(&client.watch);
	fd_close(&client.socket);
	fd_close(&client.signals);
	return verb_own_failure(status, "attach", error);
}
