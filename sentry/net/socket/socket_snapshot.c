/* What every socket saves: its options, its queue and its unaccepted connections. The rest is in
 * each family's `visit`.
 *
 * A socket may be named by a peer although its file is not in the snapshot: it had closed, or it
 * belongs to another container of the pod. Such a socket is loaded like any other, and closed. */
#include "net/socket/socket_snapshot.h"

#include "net/inet/inet.h"
#include "net/netlink/netlink.h"
#include "net/socket/parcel.h"
#include "net/socket/rights.h"
#include "net/unix/unix.h"

#define PARCEL_SIZE_MAX (128 * MIB)

enum shape {
	SHAPE_NONE,
	SHAPE_UNIX,
	SHAPE_STREAM,
	SHAPE_DATAGRAM,
	SHAPE_NETLINK,
	SHAPES
};

static enum shape shape_of(const struct socket *socket)
{
	if (!socket)
		return SHAPE_NONE;
	if (socket->family == AF_UNIX || socket->family == AF_NETLINK)
		return socket->family == AF_UNIX ? SHAPE_UNIX : SHAPE_NETLINK;
	return socket->type == SOCK_STREAM ? SHAPE_STREAM : SHAPE_DATAGRAM;
}

void snapshot_address(struct snapshot *snapshot, struct socket_address *address)
{
	address->size = snapshot_count(snapshot, address->size, sizeof(address->bytes) - 1);
	snapshot_bytes(snapshot, address->bytes, address->size);
}

static void visit_parcel(struct snapshot *snapshot, struct socket *socket, struct parcel *parcel)
{
	snapshot_bytes(snapshot, parcel->bytes, parcel->size);
	snapshot_address(snapshot, &parcel->source);
	SNAPSHOT_FIELD(snapshot, "socket.arrived_at", parcel->arrived_at);
	SNAPSHOT_FIELD(snapshot, "socket.destination", parcel->destination);
	SNAPSHOT_FIELD(snapshot, "socket.hop_limit", parcel->hop_limit);
	SNAPSHOT_FIELD(snapshot, "socket.traffic_class", parcel->traffic_class);
	if (socket->family != AF_UNIX)
		return;

	struct socket *payer = parcel->payer;
	snapshot_socket(snapshot, &payer, false);
	if (snapshot_is_loading(snapshot) && payer)
		parcel_set_payer(parcel, payer);
	SNAPSHOT_FIELD(snapshot, "socket.taken", parcel->taken);
	snapshot_check(snapshot,
		       socket->type == SOCK_STREAM ? parcel->taken < parcel->size
						   : parcel->taken == 0,
		       "socket data");
	snapshot_pid(snapshot, &parcel->identity.pid);
	SNAPSHOT_FIELD(snapshot, "socket.uid", parcel->identity.uid);
	SNAPSHOT_FIELD(snapshot, "socket.gid", parcel->identity.gid);
	rights_snapshot(snapshot, &parcel->rights);
}

static void visit_parcels(struct snapshot *snapshot, struct socket *socket)
{
	size_t count = snapshot_count(snapshot, socket->parcel_count, SIZE_MAX);

	list_for_each(struct parcel, parcel, &socket->parcels, member) {
		snapshot_count(snapshot, parcel->size, PARCEL_SIZE_MAX);
		visit_parcel(snapshot, socket, parcel);
	}
	while (socket->parcel_count < count && !snapshot_has_failed(snapshot)) {
		struct parcel *parcel = parcel_new(snapshot_count(snapshot, 0, PARCEL_SIZE_MAX));

		if (!snapshot_check_memory(snapshot, parcel))
			return;
		parcel_deliver(socket, parcel);
		visit_parcel(snapshot, socket, parcel);
	}
}

static void visit_arrivals(struct snapshot *snapshot, struct socket *listener)
{
	size_t count = snapshot_count(snapshot, listener->arrival_count,
				      listener->listening ? SIZE_MAX : 0);

	list_for_each(struct socket, arrival, &listener->arrivals, arrival_link)
		snapshot_socket(snapshot, &arrival, true);
	while (listener->arrival_count < count) {
		struct socket *arrival = NULL;

		snapshot_socket(snapshot, &arrival, true);
		if (!snapshot_check(snapshot,
				    arrival && arrival->ops == listener->ops &&
					    !list_is_linked(&arrival->arrival_link),
				    "waiting connection"))
			return;
		socket_arrive(listener, arrival);
	}
}

static void check_owner(struct snapshot *snapshot, void *object)
{
	const struct socket *socket = object;
	bool waits = list_is_linked(&socket->arrival_link);

	snapshot_check(snapshot, !waits || !(socket->file || socket->listening), "socket owner");
}

static void close_if_unowned(struct snapshot *snapshot UNUSED, void *object)
{
	struct socket *socket = object;

	if (!socket->file && !socket->closed && !list_is_linked(&socket->arrival_link))
		socket_close(socket_get(socket));
	socket_put(socket);
}

static void visit(struct snapshot *snapshot, void *object)
{
	struct socket *socket = object;
	enum shape shape = shape_of(socket);

	SNAPSHOT_FIELD(snapshot, "socket.family", socket->family);
	SNAPSHOT_FIELD(snapshot, "socket.type", socket->type);
	SNAPSHOT_FIELD(snapshot, "socket.protocol", socket->protocol);
	SNAPSHOT_FIELD(snapshot, "socket.error", socket->error);
	SNAPSHOT_FIELD(snapshot, "socket.shut", socket->shut);
	SNAPSHOT_FIELD(snapshot, "socket.backlog", socket->backlog);
	snapshot_bool(snapshot, &socket->listening);
	if (!snapshot_check(snapshot,
			    shape_of(socket) == shape && socket->error <= 0 &&
				    socket->error >= -EHWPOISON &&
				    socket->shut <= SOCKET_SHUT_BOTH &&
				    (socket->ops->listen || !socket->listening),
			    "socket"))
		return;
	socket_options_snapshot(snapshot, &socket->options);
	socket->ops->visit(socket, snapshot);
	visit_parcels(snapshot, socket);
	visit_arrivals(snapshot, socket);
	if (snapshot_is_loading(snapshot)) {
		snapshot_later(snapshot, SNAPSHOT_CONNECT, check_owner, socket);
		snapshot_later(snapshot, SNAPSHOT_RESUME, close_if_unowned, socket_get(socket));
	}
}

static void *create_unix(struct snapshot *snapshot UNUSED)
{
	struct socket *socket;

	return unix_create(SOCK_STREAM, 0, &socket) == 0 ? socket : NULL;
}

static void *create_stream(struct snapshot *snapshot UNUSED)
{
	return stream_socket_new(AF_INET);
}

static void *create_datagram(struct snapshot *snapshot UNUSED)
{
	return datagram_socket_new(AF_INET, SOCK_DGRAM, IPPROTO_UDP);
}

static void *create_netlink(struct snapshot *snapshot UNUSED)
{
	struct socket *socket;

	return netlink_create(SOCK_RAW, NETLINK_ROUTE, &socket) == 0 ? socket : NULL;
}

static void get(void *socket)
{
	socket_get(socket);
}

static void put(void *socket)
{
	socket_put(socket);
}

static const struct snapshot_kind kinds[SHAPES] = {
	[SHAPE_UNIX] = { "UNIX socket", create_unix, visit, .get = get, .put = put },
	[SHAPE_STREAM] = { "TCP socket", create_stream, visit, .get = get, .put = put },
	[SHAPE_DATAGRAM] = { "datagram socket", create_datagram, visit, .get = get, .put = put },
	[SHAPE_NETLINK] = { "netlink socket", create_netlink, visit, .get = get, .put = put },
};

void snapshot_socket(struct snapshot *snapshot, struct socket **socket, bool owned)
{
	uint8_t shape = shape_of(*socket);

	SNAPSHOT_FIELD(snapshot, "socket.shape", shape);
	if (snapshot_check(snapshot, shape < SHAPES, "socket family") && shape != SHAPE_NONE)
		(owned ? snapshot_ref : snapshot_link)(snapshot, &kinds[shape], socket);
}

void socket_file_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct socket *socket = file->private;

	snapshot_socket(snapshot, &socket, true);
	if (!snapshot_is_loading(snapshot) ||
	    !snapshot_check(snapshot, socket && !socket->file, "socket file"))
		return;
	file->private = socket;
	socket->file = file;
}
