/* UNIX sockets that lead to the host.
 *
 * A guest that connects to one gets a peer with no file, whose parcels go to the warden and come
 * from it. They travel as records, and an empty record is the end of the stream. A snapshot has the
 * peer but not the bridge, so after a restore the guest finds its connection reset. */
#include <sys/socket.h>

#include "base/auto.h"
#include "base/loop.h"
#include "base/timer.h"
#include "kernel/charge.h"
#include "net/socket/parcel.h"
#include "net/unix/unix.h"
#include "protocol/relay.h"

#define MEMORY_PAUSE (10 * NS_PER_MS)

struct bridge {
	struct unix_socket *end;
	int fd;
	struct watch watch;
	struct waiter change;
	struct timer turn;
	bool sent_all;
};

/* Returns 0, or -EAGAIN or another error of the host's. */
static int send_record(const struct bridge *bridge, const void *bytes, size_t size)
{
	struct msghdr record = { .msg_iov = &(struct iovec){ (void *)bytes, size },
				 .msg_iovlen = 1 };

	return sendmsg(bridge->fd, &record, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* Returns the events that it waits for. */
static uint32_t push(struct bridge *bridge)
{
	struct socket *end = &bridge->end->socket;
	struct parcel *parcel;
	int result = 0;

	while (result == 0 && (parcel = parcel_first(end))) {
		size_t size = MIN(parcel->size - parcel->taken, RELAY_RECORD_MAX);

		result = send_record(bridge, parcel->bytes + parcel->taken, size);
		parcel->taken += result == 0 ? size : 0;
		if (parcel->taken == parcel->size)
			parcel_discard(end, parcel);
	}
	if (result == 0 && !(end->shut & SOCKET_SHUT_RECEIVE))
		return 0;
	result = result ?: send_record(bridge, "", 0);
	if (result == -EAGAIN)
		return EPOLLOUT;
	bridge->sent_all = true;
	parcels_discard(end);
	end->ops->shutdown(end, SOCKET_SHUT_RECEIVE);
	return 0;
}

static void take_turn(struct timer *timer);

static uint32_t pull(struct bridge *bridge)
{
	struct socket *end = &bridge->end->socket;

	while (!(end->shut & SOCKET_SHUT_SEND) && end->sent_cost < socket_send_buffer(end)) {
		struct msghdr record = { 0 };
		ssize_t size = recvmsg(bridge->fd, &record, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);

		if (size < 0 && errno == EAGAIN)
			return EPOLLIN;
		if (size <= 0) {
			end->ops->shutdown(end, SOCKET_SHUT_SEND);
			break;
		}

		struct parcel *parcel = parcel_new((size_t)size);
		if (!parcel) {
			timer_arm(&bridge->turn, clock_now() + MEMORY_PAUSE, take_turn);
			break;
		}
		record.msg_iov = &(struct iovec){ parcel->bytes, parcel->size };
		record.msg_iovlen = 1;
		if (recvmsg(bridge->fd, &record, MSG_DONTWAIT) != size) {
			parcel_free(parcel);
			continue;
		}
		parcel_set_payer(parcel, end);
		parcel_deliver(&bridge->end->peer->socket, parcel);
	}
	return 0;
}

static void bridge_free(struct bridge *bridge)
{
	struct socket *end = &bridge->end->socket;

	waiter_remove(&bridge->change);
	timer_cancel(&bridge->turn);
	watch_remove(&bridge->watch);
	fd_close(&bridge->fd);
	/* With a peer, a socket that has no file would close with a reset. */
	end->ops->shutdown(end, SOCKET_SHUT_BOTH);
	unix_set_peer(bridge->end, NULL);
	socket_close(end);
	charged_free(bridge);
}

static void host_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct bridge *bridge = container_of(watch, struct bridge, watch);

	timer_arm(&bridge->turn, 0, take_turn);
}

static void end_changed(struct waiter *waiter, UNUSED uint32_t events)
{
	timer_arm(&container_of(waiter, struct bridge, change)->turn, 0, take_turn);
}

static void take_turn(struct timer *timer)
{
	struct bridge *bridge = container_of(timer, struct bridge, turn);
	uint32_t events = (bridge->sent_all ? 0 : push(bridge)) | pull(bridge);

	if ((bridge->sent_all && (bridge->end->socket.shut & SOCKET_SHUT_SEND)) ||
	    relay_watch_set(&bridge->watch, bridge->fd, events, host_ready) < 0)
		bridge_free(bridge);
}

int unix_bridge(struct unix_socket *end, int fd)
{
	struct bridge *bridge = charged_alloc(sizeof(*bridge));

	if (!bridge)
		return -ENOBUFS;
	*bridge = (struct bridge){ .end = end, .fd = fd };
	end->is_hosts = true;
	waiter_add(&bridge->change, &end->socket.changed, WAIT_ANY, end_changed);
	timer_arm(&bridge->turn, 0, take_turn);
	return 0;
}
