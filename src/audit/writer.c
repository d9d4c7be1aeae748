#include "audit/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "audit/line.h"
#include "base/auto.h"
#include "base/fiber.h"
#include "base/io.h"
#include "base/loop.h"
#include "base/part.h"
#include "protocol/audit_record.h"

#define ROTATE_SIZE_MIN (4 * KIB)

/* The warden also keeps the deadline, so it cannot wait for a stuck writer for ever. */
static const struct timeval warden_patience = { .tv_sec = 30 };

enum {
	END_OURS,
	END_WRITERS,
	END_COUNT
};

struct plumbing {
	int lifeline[END_COUNT];
	int warden[END_COUNT];
	int sentry[END_COUNT];
	int alarm[END_COUNT];
};

static void plumbing_close(struct plumbing *plumbing, int end)
{
	fd_close(&plumbing->lifeline[end]);
	fd_close(&plumbing->warden[end]);
	fd_close(&plumbing->sentry[end]);
	fd_close(&plumbing->alarm[end]);
}

static void plumbing_close_auto(struct plumbing *plumbing)
{
	plumbing_close(plumbing, END_OURS);
	plumbing_close(plumbing, END_WRITERS);
}

static int plumbing_open(struct plumbing *plumbing, struct error *error)
{
	if (pipe2(plumbing->lifeline, O_CLOEXEC) < 0 || pipe2(plumbing->alarm, O_CLOEXEC) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, plumbing->warden) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, plumbing->sentry) < 0 ||
	    setsockopt(plumbing->warden[END_OURS], SOL_SOCKET, SO_RCVTIMEO, &warden_patience,
		       sizeof(warden_patience)) < 0)
		return error_errno(error, "audit: making the writer's channels");
	return 0;
}

static int spawn_writer(const struct audit_options *options, const struct plumbing *plumbing,
			pid_t *pid, struct error *error)
{
	const int passed[] = { plumbing->lifeline[END_WRITERS], plumbing->warden[END_WRITERS],
			       plumbing->sentry[END_WRITERS], plumbing->alarm[END_WRITERS],
			       options->lent };
	char numbers[ARRAY_SIZE(passed)][sizeof("2147483647")];
	char size_max[sizeof("18446744073709551615")], rotate_size[sizeof(size_max)];
	char program[PATH_MAX];
	posix_spawn_file_actions_t actions;

	int result = part_path("picket-audit", program, error);
	if (result < 0)
		return result;

	int cause = posix_spawn_file_actions_init(&actions);
	for (size_t i = 0; i < ARRAY_SIZE(passed) && !cause; i++) {
		snprintf(numbers[i], sizeof(numbers[i]), "%d", passed[i]);
		if (passed[i] >= 0)
			cause = posix_spawn_file_actions_adddup2(&actions, passed[i], passed[i]);
	}
	snprintf(size_max, sizeof(size_max), "%" PRIu64, options->size_max);
	snprintf(rotate_size, sizeof(rotate_size), "%" PRIu64, options->rotate_size);

	const char *scope = options->scope == AUDIT_SCOPE_ALL ? "all" : "effects";
	const char *argv[] = { "picket-audit",
			       "write",
			       numbers[0],
			       numbers[1],
			       numbers[2],
			       numbers[3],
			       numbers[4],
			       size_max,
			       rotate_size,
			       options->continues ? "continue" : "begin",
			       scope,
			       options->container,
			       options->path,
			       options->key_path,
			       NULL };
	char *environment[] = { NULL };
	if (!cause)
		cause = posix_spawn(pid, program, &actions, NULL, (char **)argv, environment);
	posix_spawn_file_actions_destroy(&actions);
	return cause ? error_set(error, -cause, "%s: %s", program, strerror(cause)) : 0;
}

/* On a fiber it lets the loop go on, so that the warden still answers. */
static bool lifeline_await(int fd)
{
	struct pollfd lifeline = { .fd = fd, .events = POLLIN };
	const struct timespec patience = { .tv_sec = warden_patience.tv_sec };

	if (fiber_current() &&
	    loop_wait_fd(fd, EPOLLIN, clock_now() + ns_from_timespec(patience)) == -ETIMEDOUT)
		return false;
	return TEMP_FAILURE_RETRY(ppoll(&lifeline, 1, &patience, NULL)) != 0;
}

/* Waits for the writer to end. It says AUDIT_WRITER_DONE, or what went wrong. */
static int writer_reap(struct audit_writer *writer, struct error *error)
{
	AUTO(buffer_fini) struct buffer words = { .limit = sizeof(error->text) };

	if (!lifeline_await(writer->lifeline))
		kill(writer->pid, SIGKILL);
	(void)io_read_all(writer->lifeline, &words);
	fd_close(&writer->lifeline);
	/* The warden may have collected it already, along with its other children. */
	(void)TEMP_FAILURE_RETRY(waitpid(writer->pid, NULL, 0));

	if (words.size == 0)
		return error_set(error, -EPIPE, "audit: the log's writer was killed");
	if (strcmp(words.data, AUDIT_WRITER_DONE) != 0)
		return error_set(error, -EIO, "audit: %s", words.data);
	return 0;
}

static void send_start(const struct audit_options *options)
{
	struct audit_record *record = audit_begin(AUDIT_TYPE_START);

	audit_record_unsigned(record, "format", AUDIT_FORMAT);
	audit_record_string(record, "container", options->container);
	audit_record_string(record, "level", options->scope == AUDIT_SCOPE_ALL ? "all" : "effects");
	audit_record_string(record, "snapshot", options->snapshot);
	audit_record_json(record, "policy", options->policy ? options->policy : "{}");
	audit_send(record);
}

int audit_writer_start(const struct audit_options *options, struct audit_writer *writer,
		       struct error *error)
{
	AUTO(plumbing_close)
	struct plumbing plumbing = { { -1, -1 }, { -1, -1 }, { -1, -1 }, { -1, -1 } };
	struct audit_writer started = { .sentry_channel = -1 };

	if (options->rotate_size && options->rotate_size < ROTATE_SIZE_MIN)
		return error_set(error, -EINVAL,
				 "--audit-rotate: %" PRIu64
				 " bytes is too little; the least is %zuK",
				 options->rotate_size, ROTATE_SIZE_MIN / KIB);

	int result = plumbing_open(&plumbing, error);
	if (result == 0)
		result = spawn_writer(options, &plumbing, &started.pid, error);
	if (result < 0)
		return result;
	plumbing_close(&plumbing, END_WRITERS);
	started.lifeline = fd_take(&plumbing.lifeline[END_OURS]);

	result = audit_attach(plumbing.warden[END_OURS]);
	if (result < 0) {
		/* With -EPIPE the writer has given up by itself, and said why. */
		kill(started.pid, SIGKILL);
		int reaped = writer_reap(&started, error);
		return result == -EPIPE && reaped < 0
			       ? reaped
			       : error_set(error, result, "audit: %s: the writer did not start: %s",
					   options->path, strerror(-result));
	}
	fd_take(&plumbing.warden[END_OURS]);
	audit_supervise(started.pid);
	send_start(options);

	started.sentry_channel = fd_take(&plumbing.sentry[END_OURS]);
	started.alarm = fd_take(&plumbing.alarm[END_OURS]);
	*writer = started;
	return 0;
}

int audit_writer_finish(struct audit_writer *writer, int status, const char *reason,
			struct error *error)
{
	if (reason && audit_scope() != AUDIT_SCOPE_NONE) {
		struct audit_record *record = audit_begin(AUDIT_TYPE_END);

		audit_record_signed(record, "status", status);
		audit_record_string(record, "reason", reason);
		audit_send(record);
	}
	audit_detach();
	return writer_reap(writer, error);
}
