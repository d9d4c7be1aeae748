/* Asks the warden for a connection to one of the host's UNIX sockets. */
#include "base/auto.h"
#include "kernel/audit.h"
#include "kernel/scope.h"
#include "kernel/tally.h"
#include "kernel/wait.h"
#include "net/egress/egress.h"

struct request {
	struct waiter waiter;
	uint64_t id;
	int result; /* -EINPROGRESS until it is a descriptor or an error */
};

static struct waitq requests = { LIST_INIT(requests.waiters) };

static int tell_path(enum relay_kind kind, uint64_t id, const char *path)
{
	AUTO(buffer_fini) struct buffer body = { 0 };

	buffer_pack_string(&body, path);
	return body.failed ? -ENOBUFS
			   : warden_tell(&(struct relay_header){ .kind = kind, .id = id },
					 body.data, body.size);
}

void relay_on_socket_opened(struct relay_message *message)
{
	list_for_each(struct request, request, &requests.waiters, waiter.link) {
		if (request->id != message->header.id)
			continue;
		request->result = message->fds.count ? fd_take(&message->fds.fds[0])
						     : message->header.value ?: -ENOBUFS;
		fiber_wake(request->waiter.fiber);
	}
}

int relay_socket_open(struct task *task, const char *path)
{
	static uint64_t next_id;
	struct request request = { .id = next_id++, .result = -EINPROGRESS };

	if (task->process->scope->no_network) {
		audit_deny(task, "--no-network");
		tally_refuse(task->process->scope->tally, REFUSAL_NETWORK, path, true,
			     "remove --no-network");
		return -EACCES;
	}

	int result = tell_path(RELAY_SOCKET, request.id, path);
	waiter_add(&request.waiter, &requests, WAIT_ANY, NULL);
	while (result == 0 && request.result == -EINPROGRESS)
		result = task_sleep(task, NO_DEADLINE);
	waiter_remove(&request.waiter);
	if (request.result >= 0)
		audit_allow(task, "socket %s", path);
	return request.result == -EINPROGRESS ? result : request.result;
}

void relay_socket_refused(struct task *task, const char *path)
{
	audit_deny(task, "a socket of the host's needs --socket");
	tally_refuse(task->process->scope->tally, REFUSAL_NETWORK, path, true,
		     "--socket HOST_PATH:%s", path);
	if (!relay_channel_is_congested(&egress.channel))
		tell_path(RELAY_SOCKET_REFUSED, 0, path);
}
