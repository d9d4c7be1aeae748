/*
 * The host's UNIX sockets that --socket opens.
 *
 * The sentry never holds such a connection, since descriptors could cross it. It gets one end of a
 * pair of the warden's, and the warden moves the bytes.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "oci/config.h"
#include "policy/host_socket.h"
#include "relay/conduit.h"
#include "relay/relay_core.h"

#define BACKLOG_PATIENCE (10 * NS_PER_SECOND)
#define BACKLOG_PAUSE (10 * NS_PER_MS)

struct visit {
	uint64_t id;
	struct host_socket socket;
};

static struct strv granted;
static unsigned visit_count;

static bool grant_find(const char *guest_path, struct host_socket *socket)
{
	for (size_t i = 0; i < granted.count; i++)
		if (host_socket_parse(granted.items[i], socket, &(struct error){ 0 }) == 0 &&
		    strcmp(socket->guest, guest_path) == 0)
			return true;
	return false;
}

int relay_sockets_admit(const struct strv *texts, struct error *error)
{
	struct host_socket wanted, known;
	int result = 0;

	for (size_t i = 0; result == 0 && i < texts->count; i++) {
		result = host_socket_parse(texts->items[i], &wanted, error);
		if (result == 0 && !grant_find(wanted.guest, &known))
			result = strv_add(&granted, texts->items[i]);
		else if (result == 0 && strcmp(known.host, wanted.host) != 0)
			result = error_set(error, -EEXIST,
					   "socket: %s cannot lead to both %s and %s", wanted.guest,
					   known.host, wanted.host);
	}
	return result;
}

/* The path had no link in it at the start. One that is there now may be a guest's. */
static int dial(const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int64_t deadline = clock_now() + BACKLOG_PATIENCE;
	AUTO(close) int file = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	if (file < 0)
		return -errno;

	AUTO(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file);
	while (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
		if (errno != EAGAIN || clock_now() > deadline)
			return -errno;
		fiber_suspend_until(clock_now() + BACKLOG_PAUSE);
	}
	return fd_take(&fd);
}

static void answer(uint64_t id, int fd_or_error)
{
	relay_tell(&(struct relay_header){ .kind = RELAY_SOCKET,
					   .id = id,
					   .value = MIN(fd_or_error, 0) },
		   NULL, 0, MAX(fd_or_error, -1));
}

static int carry(uint64_t id, int host)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -ENOBUFS;

	AUTO(close) int inside = pair[0];
	AUTO(close) int sentrys = pair[1];
	int result = conduit_start(conduit_run, host, inside);

	if (result < 0)
		return result;
	answer(id, fd_take(&sentrys));
	conduit_run(inside, host);
	return 0;
}

static void visit_run(void *argument)
{
	AUTO(free) struct visit *visit = argument;
	AUTO(close) int host = dial(visit->socket.host);
	int result = host < 0 ? -ECONNREFUSED : carry(visit->id, host);

	if (host < 0)
		relay_report_failure("socket %s: %s", visit->socket.host,
				     host == -ELOOP ? "a symbolic link has taken its place"
						    : strerror(-host));
	if (result < 0)
		answer(visit->id, result);
	visit_count--;
}

/* Where the host has what a guest finds at `path`; false if that is nothing of the host's. */
static bool host_path_of(const char *path, char host[static PATH_MAX])
{
	const char *source = relay.config->root ?: "";
	size_t covered = 0;

	for (size_t i = 0; i < relay.config->mount_count; i++) {
		const struct oci_mount *mount = &relay.config->mounts[i];
		size_t length = strlen(mount->destination);

		if (length >= covered && strncmp(path, mount->destination, length) == 0 &&
		    (path[length] == '/' || !path[length])) {
			source = strcmp(mount->type, "bind") == 0 ? mount->source : NULL;
			covered = length;
		}
	}
	return source && snprintf(host, PATH_MAX, "%s%s", source, path + covered) < PATH_MAX;
}

static void note_refusal(const char *path, const char *host)
{
	AUTO(buffer_fini) struct buffer subject = { 0 };
	AUTO(buffer_fini) struct buffer advice = { 0 };

	buffer_printf(&subject, "socket %s", path);
	buffer_printf(&advice, "--socket %s:%s", host, path);
	if (!subject.failed && !advice.failed)
		relay_note_refusal(relay_printable(subject.data), relay_printable(advice.data),
				   true);
}

void relay_on_socket_refused(struct relay_message *message)
{
	const char *path = reader_string(&message->body);
	char host[PATH_MAX];
	struct stat status;

	if (path[0] == '/' && host_path_of(path, host) && lstat(host, &status) == 0 &&
	    S_ISSOCK(status.st_mode))
		note_refusal(path, host);
}

void relay_on_socket(struct relay_message *message)
{
	const char *path = reader_string(&message->body);
	AUTO(free) struct visit *visit = malloc(sizeof(*visit));

	if (visit && !grant_find(path, &visit->socket)) {
		/* A snapshot has the mount, but grants nothing. */
		note_refusal(path, "HOST_PATH");
		answer(message->header.id, -ECONNREFUSED);
	} else if (visit && visit_count < RELAY_SOCKETS_MAX && fiber_start(visit_run, visit)) {
		TAKE(visit)->id = message->header.id;
		visit_count++;
	} else {
		answer(message->header.id, -ENOBUFS);
	}
}
