/* Lists what an overlay holds. The sentry writes the list to a stream, and replies when it has
 * written all. The list is as long as the overlay is large, so the deadline is for each read. */
#include "protocol/changes.h"
#include "base/auto.h"
#include "base/clock.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"

#include <fcntl.h>
#include <sys/socket.h>

/* Returns the end to read, and gives the other to the request. */
static int stream_open(const struct sandbox_ref *ref, struct message *request, struct error *error)
{
	struct timespec patience = ns_to_timespec(control_patience(ref, MESSAGE_CHANGES));
	struct timeval limit = { patience.tv_sec, patience.tv_nsec / NS_PER_US };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");

	AUTO(close) int ours = ends[0];

	if (message_add_fd(request, ends[1]) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0 ||
	    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0)
		return error_errno(error, "cannot make a socket pair");
	return fd_take(&ours);
}

struct walk {
	struct sandbox_ref ref;
	int connection, stream;
	change_visitor *visit;
	void *context;
};

static int walk_changes(const struct walk *walk, struct error *error)
{
	AUTO(buffer_fini) struct buffer storage = { 0 };
	struct change change;
	int result;

	while ((result = change_read(walk->stream, &storage, &change, error)) == 0 &&
	       change.kind != CHANGE_END) {
		result = walk->visit(walk->context, &change, error);
		if (result < 0)
			return result;
	}
	if (result == -EAGAIN)
		return control_timed_out(&walk->ref, MESSAGE_CHANGES, error);
	if (result < 0 && result != -EPIPE)
		return result;
	/* The reply says why a list was cut short. */
	return control_await(&walk->ref, walk->connection, MESSAGE_CHANGES, NULL, error) ?: result;
}

int sandbox_changes(const struct sandbox_host *host, const char *id, change_visitor *visit,
		    void *context, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(host, id, &state, error);

	if (result < 0)
		return result;
	if (state.status == OCI_STOPPED)
		return error_raise(error, ERROR_NOT_RUNNING,
				   "the container has stopped, and its overlay is gone; "
				   "oci-run --changes would have kept it");

	struct sandbox_ref ref = sandbox_ref_of(host, &state);
	AUTO(message_release)
	struct message request = control_request(&ref, MESSAGE_CHANGES, false);
	AUTO(close) int connection = control_connect(&ref, error);
	AUTO(close) int stream = connection < 0 ? connection : stream_open(&ref, &request, error);

	result = stream < 0 ? stream : control_send(connection, &request, error);
	/* The stream must reach its end when the sentry closes it. */
	message_release(&request);
	return result
		       ?: walk_changes(&(struct walk){ ref, connection, stream, visit, context },
				       error);
}
