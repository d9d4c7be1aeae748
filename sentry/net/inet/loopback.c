/* TCP between two of the sandbox's own sockets. There are no segments: the two flows are twins,
 * and each writes straight into the other's `receive`. What is left for this file is to open the
 * connection, and to end it as TCP would. */
#include "net/inet/stream.h"

static struct flow *part(struct flow *flow)
{
	struct flow *twin = TAKE(flow->twin);

	if (twin)
		twin->twin = NULL;
	return twin;
}

/* Called only for the end of the stream, or for data that no twin will read. */
static void loopback_transmit(struct flow *flow)
{
	if (!flow->twin || flow->send.length > 0) {
		int error = flow->send.length > 0 ? -ECONNRESET : 0;

		if (flow->twin)
			flow_detach(part(flow), error);
		flow_detach(flow, error);
		return;
	}
	flow_receive_end(flow->twin);
	if (flow->receive_ended) {
		flow_detach(part(flow), 0);
		flow_detach(flow, 0);
	}
}

static void loopback_drained(struct flow *flow)
{
	if (flow->twin)
		flow_offer_room(flow->twin);
}

static void loopback_configure(struct flow *flow)
{
	if (flow->twin && flow->twin->withheld > 0 && !flow->options.cork)
		flow_uncork(flow->twin);
}

static void loopback_close(struct flow *flow, bool reset)
{
	struct flow *twin = part(flow);

	if (twin && !reset) {
		flow_receive_end(twin);
		flow_offer_room(twin);
	}
	if (twin && (reset || twin->send_shut))
		flow_detach(twin, reset ? -ECONNRESET : 0);
	flow_detach(flow, 0);
}

static const struct flow_ops loopback_ops = {
	.transmit = loopback_transmit,
	.drained = loopback_drained,
	.close = loopback_close,
	.configure = loopback_configure,
};

/* Returns false if the backlog is full. */
static bool try_join(struct flow *flow)
{
	struct flow *twin;
	int status = link_accept(&loopback_link, &flow->remote, &flow->local, &loopback_ops, NULL,
				 &twin);

	if (status == -EAGAIN)
		return false;
	list_remove(&flow->member);
	if (status < 0) {
		flow_detach(flow, status);
		return true;
	}
	flow->twin = twin;
	twin->twin = flow;
	flow_established(flow);
	return true;
}

static int loopback_connect(struct flow *flow, struct task *task UNUSED)
{
	flow->ops = &loopback_ops;
	if (!try_join(flow)) {
		struct inet_socket *listener = port_find(IPPROTO_TCP, &flow->remote, &flow->local);

		list_append(&stream_of(&listener->socket)->callers, &flow->member);
	}
	return 0;
}

void loopback_adopt(struct flow *flow)
{
	flow->link = &loopback_link;
	flow->ops = &loopback_ops;
	flow_hold(flow);
}

void loopback_admit(struct stream_socket *listener)
{
	struct socket *socket = stream_base(listener);
	struct flow *flow;

	while ((flow = list_first(&listener->callers, struct flow, member)) &&
	       !(socket->listening && socket_backlog_is_full(socket))) {
		list_remove(&flow->member);
		loopback_connect(flow, NULL);
	}
}

const struct link loopback_link = { .name = "loopback", .connect = loopback_connect };
