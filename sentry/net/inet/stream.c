/* TCP sockets: listening, connecting and closing. */
#include "net/inet/stream.h"

#include <netinet/tcp.h>

#include "kernel/account.h"
#include "kernel/charge.h"
#include "kernel/wait.h"
#include "net/link/interface.h"

static const struct socket_ops stream_ops;

struct inet_socket *stream_socket_new(int family)
{
	struct stream_socket *self =
		socket_new(sizeof(*self), &stream_ops, family, SOCK_STREAM, IPPROTO_TCP);

	if (!self)
		return NULL;
	inet_init(&self->inet, IPPROTO_TCP);
	stream_options_init(&self->options);
	list_init(&self->callers);
	return &self->inet;
}

static int stream_listen(struct socket *socket, struct task *task UNUSED)
{
	struct inet_socket *inet = inet_of(socket);

	if (stream_of(socket)->flow)
		return -EINVAL;
	if (socket->listening)
		return 0;
	if (inet->has_port ? port_is_contested(inet) : port_take(inet, inet->local.port) < 0)
		return -EADDRINUSE;
	socket->shut = 0;
	port_announce(inet, true);
	return 0;
}

static void stream_accepted(struct socket *listener)
{
	loopback_admit(stream_of(listener));
}

static int find_listener(const struct ip_endpoint *local, const struct ip_endpoint *remote,
			 struct inet_socket **listener)
{
	*listener = port_find(IPPROTO_TCP, local, remote);
	if (!*listener)
		return -ECONNREFUSED;
	return socket_backlog_is_full(&(*listener)->socket) ? -EAGAIN : 0;
}

int link_listening(const struct ip_endpoint *local, const struct ip_endpoint *remote)
{
	struct inet_socket *listener;

	return find_listener(local, remote, &listener);
}

int link_accept(const struct link *link, const struct ip_endpoint *local,
		const struct ip_endpoint *remote, const struct flow_ops *ops, void *state,
		struct flow **accepted)
{
	struct inet_socket *listener;
	int status = find_listener(local, remote, &listener);

	if (status < 0)
		return status;

	struct inet_socket *inet = stream_socket_new(listener->socket.family);
	if (!inet)
		return -ECONNREFUSED;
	inet->socket.options = listener->socket.options;
	inet->options = listener->options;
	inet->owner = listener->owner;
	inet->local = *local;
	inet->remote = *remote;
	inet->connected = true;
	stream_of(&inet->socket)->options = stream_of(&listener->socket)->options;

	/* Whoever pays for the flow pays for what it receives. */
	struct account *before = account_act_for(charged_payer(&listener->socket));
	struct flow *flow = flow_new(stream_of(&inet->socket));

	account_act_for(before);
	if (!flow) {
		socket_close(&inet->socket);
		return -ECONNREFUSED;
	}
	flow_hold(flow);
	flow->link = link;
	flow->ops = ops;
	flow->link_state = state;
	flow->inbound = flow->established = true;
	flow->gated = link != &loopback_link;
	*accepted = flow;
	socket_arrive(&listener->socket, &inet->socket);
	return 0;
}

/* Ends a connection or a listener's service, and leaves the socket ready for another. */
static void disconnect(struct stream_socket *self, bool reset)
{
	struct socket *socket = stream_base(self);

	if (self->flow)
		flow_close(self->flow, reset);
	socket->listening = false;
	port_announce(&self->inet, false);
	inet_disconnect(&self->inet);
	socket_close_arrivals(socket);
	loopback_admit(self);
	self->connecting = self->has_mark = self->urgent_unread = false;
	socket->shut = 0;
	socket_wake(socket, WAIT_ANY);
}

static int choose_link(struct flow *flow, struct task *task)
{
	struct gate_request request = { task, IPPROTO_TCP, flow->local, flow->remote,
					.flow = flow };

	flow->link = &loopback_link;
	if (interface_owning(&flow->remote.address) &&
	    port_find(IPPROTO_TCP, &flow->remote, &flow->local))
		return 0;
	flow->gated = true;

	/* Loopback refuses in its own time, as Linux does. */
	int status = gate_route(&request, &flow->link);
	if (status != -ECONNREFUSED || !request.local)
		return status;
	flow->link = &loopback_link;
	return 0;
}

static int open_flow(struct stream_socket *self, struct task *task)
{
	struct flow *flow = flow_new(self);
	int status = flow ? choose_link(flow, task) : -ENOBUFS;

	if (status < 0)
		return status;
	flow_hold(flow);
	status = flow->link->connect(flow, task);
	if (status < 0) {
		flow->ops = NULL;
		flow_release(flow);
	}
	return status;
}

static int begin_connect(struct stream_socket *self, struct task *task,
			 const struct socket_address *address)
{
	struct inet_socket *inet = &self->inet;
	struct ip_endpoint remote;
	struct ip_address source;
	int status = inet_aim(inet, address, &remote, &source);

	if (status < 0)
		return status;
	if (address_is_group(&remote.address))
		return -ENETUNREACH;
	inet->local.address = source;
	inet->remote = remote;
	if (!inet->local.port && port_take(inet, 0) < 0) {
		inet_disconnect(inet);
		return -EADDRNOTAVAIL;
	}
	inet->connected = self->connecting = true;
	inet->socket.error = 0;
	inet->socket.shut = 0;

	status = open_flow(self, task);
	if (status < 0)
		disconnect(self, true);
	return status;
}

static int finish_connect(struct stream_socket *self)
{
	self->connecting = false;
	if (self->flow && self->flow->established)
		return 0;

	int error = socket_take_error(stream_base(self));
	disconnect(self, true);
	return error ?: -ECONNABORTED;
}

int stream_connect(struct socket *socket, struct task *task, const struct socket_address *address,
		   bool nonblock)
{
	struct stream_socket *self = stream_of(socket);
	int unfinished = -EALREADY;
	int status = 0;

	if (address->size < sizeof(address->family))
		return -EINVAL;
	if (address->family == AF_UNSPEC) {
		disconnect(self, true);
		return 0;
	}
	if (!self->connecting) {
		if (self->flow || socket->listening)
			return -EISCONN;
		unfinished = -EINPROGRESS;
		status = begin_connect(self, task, address);
		if (status == 0 && nonblock)
			return unfinished;
	}
	while (status == 0 && stream_is_opening(self))
		status = nonblock ? -EAGAIN : socket_wait(socket, task, POLLOUT);
	if (status < 0)
		return status == -EAGAIN ? unfinished : status;
	return finish_connect(self);
}

static int stream_name(struct socket *socket, bool peer, struct socket_address *address)
{
	/* accept() names the peer of a connection even if it has been reset meanwhile. */
	if (peer && socket->file && !stream_is_open(stream_of(socket)))
		return -ENOTCONN;
	return inet_name(socket, peer, address);
}

static int stream_shutdown(struct socket *socket, enum socket_shut how)
{
	struct stream_socket *self = stream_of(socket);
	struct flow *flow = self->flow;

	if (socket->listening && !(how & SOCKET_SHUT_RECEIVE))
		return 0;
	if (socket->listening || stream_is_opening(self)) {
		socket->error = socket->listening ? 0 : -ECONNRESET;
		disconnect(self, true);
		return 0;
	}
	if (!stream_is_open(self))
		return -ENOTCONN;
	self->connecting = false;
	socket->shut |= how;
	if ((how & SOCKET_SHUT_SEND) && !flow->send_shut) {
		flow->send_shut = true;
		flow->ops->transmit(flow);
	}
	socket_wake(socket, WAIT_ANY);
	return 0;
}

/* With data unread, the close that follows resets the connection, and there is nothing to await. */
static void stream_linger(struct socket *socket, struct task *task, int64_t deadline)
{
	struct stream_socket *self = stream_of(socket);

	if (!stream_is_open(self) || self->flow->receive.length > 0)
		return;
	stream_shutdown(socket, SOCKET_SHUT_SEND);
	while (stream_is_open(self) && flow_sendable(self->flow) > 0) {
		self->flow->send_blocked = true;
		if (task_wait(task, &socket->changed, WAIT_ANY, deadline) < 0)
			return;
	}
}

/* The peer must learn that its data went unread (RFC 2525), or that nobody ever accepted it. */
static void stream_close(struct socket *socket)
{
	struct stream_socket *self = stream_of(socket);
	const struct linger *linger = &socket->options.linger;
	bool unread = self->flow && self->flow->receive.length > 0;

	disconnect(self, unread || !socket->file || (linger->l_onoff && linger->l_linger == 0));
	port_release(&self->inet);
}

int stream_state(struct stream_socket *self)
{
	const struct flow *flow = self->flow;

	if (stream_base(self)->listening)
		return TCP_LISTEN;
	if (!stream_is_open(self))
		return stream_is_opening(self) ? TCP_SYN_SENT : TCP_CLOSE;
	if (!flow->send_shut)
		return flow->receive_ended ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
	if (flow->receive_ended)
		return TCP_LAST_ACK;
	return flow->send.length > 0 ? TCP_FIN_WAIT1 : TCP_FIN_WAIT2;
}

static void stream_summarize(struct socket *socket, struct socket_summary *summary)
{
	struct stream_socket *self = stream_of(socket);

	summary->state = stream_state(self);
	if (!self->flow)
		return;
	summary->unread = flow_readable(self->flow);
	summary->unsent = self->flow->send.length;
	if (self->has_mark && !socket->options.oob_inline)
		summary->unread = self->mark;
}

static const struct socket_ops stream_ops = {
	.bind = inet_bind,
	.connect = stream_connect,
	.listen = stream_listen,
	.accepted = stream_accepted,
	.name = stream_name,
	.shutdown = stream_shutdown,
	.send = stream_send,
	.receive = stream_receive,
	.poll = stream_poll,
	.summarize = stream_summarize,
	.set_option = stream_set_option,
	.get_option = stream_get_option,
	.configure = stream_configure,
	.at_mark = stream_at_mark,
	.visit = stream_visit,
	.linger = stream_linger,
	.close = stream_close,
};
