/* TCP sockets in snapshots. A loopback connection goes on. One with the outside is loaded as if
 * the peer had reset it: what had arrived can still be read. */
#include "net/inet/stream.h"
#include "net/socket/socket_snapshot.h"

#define RECEIVED_MAX (256 * MIB)

/* Until they are paired, a loaded flow's `link_state` is the socket of its twin. */
static void pair_twins(struct snapshot *snapshot, void *object)
{
	struct flow *flow = object;
	struct flow *twin = stream_of(flow->link_state)->flow;

	if (snapshot_check(snapshot,
			   twin && twin != flow && twin->established &&
				   twin->link_state == stream_base(flow->socket),
			   "loopback connection"))
		flow->twin = twin;
}

static void call_again(struct snapshot *snapshot UNUSED, void *flow)
{
	loopback_link.connect(flow, NULL);
}

static void lose_peer(struct snapshot *snapshot UNUSED, void *flow)
{
	flow_hold(flow);
	flow_detach(flow, -ECONNRESET);
}

static void visit_link(struct flow *flow, struct snapshot *snapshot)
{
	struct socket *twin = flow->twin ? stream_base(flow->twin->socket) : NULL;
	bool attached = flow->ops;
	bool loopback = flow->link == &loopback_link;

	snapshot_bool(snapshot, &attached);
	snapshot_bool(snapshot, &loopback);
	snapshot_socket(snapshot, &twin, false);
	if (!snapshot_is_loading(snapshot) || !attached)
		return;
	if (!loopback) {
		snapshot_later(snapshot, SNAPSHOT_ACTIVATE, lose_peer, flow);
		return;
	}

	loopback_adopt(flow);
	if (!flow->established) {
		snapshot_later(snapshot, SNAPSHOT_ACTIVATE, call_again, flow);
	} else if (twin && snapshot_check(snapshot, twin->ops == stream_base(flow->socket)->ops,
					  "loopback connection")) {
		flow->link_state = twin;
		snapshot_later(snapshot, SNAPSHOT_CONNECT, pair_twins, flow);
	}
}

static void visit_flow(struct stream_socket *self, struct snapshot *snapshot)
{
	struct flow *flow = self->flow ?: flow_new(self);

	if (!snapshot_check_memory(snapshot, flow))
		return;
	snapshot_bool(snapshot, &flow->established);
	snapshot_bool(snapshot, &flow->send_shut);
	snapshot_bool(snapshot, &flow->send_blocked);
	snapshot_bool(snapshot, &flow->receive_ended);
	ring_snapshot(snapshot, &flow->receive, RECEIVED_MAX);
	visit_link(flow, snapshot);

	snapshot_bool(snapshot, &self->has_mark);
	snapshot_bool(snapshot, &self->urgent_unread);
	SNAPSHOT_FIELD(snapshot, "stream.mark", self->mark);
	SNAPSHOT_FIELD(snapshot, "stream.urgent", self->urgent);
	snapshot_check(snapshot, !self->has_mark || self->mark < flow->receive.length,
		       "urgent mark");
}

void stream_visit(struct socket *socket, struct snapshot *snapshot)
{
	struct stream_socket *self = stream_of(socket);
	bool has_flow = self->flow;

	inet_visit(&self->inet, snapshot);
	stream_options_snapshot(snapshot, &self->options);
	snapshot_bool(snapshot, &self->connecting);
	snapshot_bool(snapshot, &has_flow);
	if (has_flow && snapshot_check(snapshot, !socket->listening, "TCP socket"))
		visit_flow(self, snapshot);
}
