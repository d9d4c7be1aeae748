#include "net/netlink/netlink.h"

#include <netinet/tcp.h>

#include "kernel/snapshot.h"
#include "net/socket/control.h"
#include "net/socket/option.h"
#include "net/socket/parcel.h"

/* Programs read with a buffer of one page. */
#define BATCH_MAX 3776

/* Where Linux goes for an id when the process's own is taken. */
#define SPARE_ID_FIRST ((uint32_t)-4096)

struct netlink_socket {
	struct socket socket;
	struct hash_link link;
	uint32_t id; /* 0 until it is bound */
	uint32_t groups;
	int extended_ack, capped_ack, strict, packet_info, no_overruns;
};

static const struct socket_ops netlink_ops;
static struct hash ids;

static struct netlink_socket *netlink_of(struct socket *socket)
{
	return container_of(socket, struct netlink_socket, socket);
}

int netlink_create(int type, int protocol, struct socket **socket)
{
	if (type != SOCK_RAW && type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	if (protocol != NETLINK_ROUTE && protocol != NETLINK_SOCK_DIAG)
		return -EPROTONOSUPPORT;
	*socket =
		socket_new(sizeof(struct netlink_socket), &netlink_ops, AF_NETLINK, type, protocol);
	return *socket ? 0 : -ENOBUFS;
}

static int take_id(struct netlink_socket *self, uint32_t id)
{
	hash_for_each_match(struct netlink_socket, other, &ids, link, hash_number(id))
		if (other->id == id && other->socket.protocol == self->socket.protocol)
			return -EADDRINUSE;
	self->id = id;
	hash_add(&ids, &self->link, hash_number(id));
	return 0;
}

static void need_id(struct netlink_socket *self, const struct task *task)
{
	static uint32_t spares_used;

	if (self->id || take_id(self, task_pid(task)) == 0)
		return;
	while (take_id(self, SPARE_ID_FIRST - spares_used++ % INT32_MAX) < 0)
		continue;
}

static bool is_valid(const struct socket_address *address)
{
	return address->size >= sizeof(address->netlink) && address->family == AF_NETLINK;
}

static int netlink_bind(struct socket *socket, struct task *task,
			const struct socket_address *address)
{
	struct netlink_socket *self = netlink_of(socket);
	uint32_t id = address->netlink.nl_pid;

	if (!is_valid(address) || (self->id && id != self->id))
		return -EINVAL;
	if (id && !self->id && take_id(self, id) < 0)
		return -EADDRINUSE;
	need_id(self, task);
	self->groups = address->netlink.nl_groups;
	return 0;
}

/* The kernel is the only peer. */
static int check_peer(const struct socket_address *address)
{
	if (!is_valid(address))
		return -EINVAL;
	return address->netlink.nl_pid || address->netlink.nl_groups ? -EPERM : 0;
}

static int netlink_connect(struct socket *socket, struct task *task,
			   const struct socket_address *address, bool nonblock UNUSED)
{
	need_id(netlink_of(socket), task);
	return address->size >= sizeof(address->family) && address->family == AF_UNSPEC
		       ? 0
		       : check_peer(address);
}

static int netlink_name(struct socket *socket, bool peer, struct socket_address *address)
{
	address->size = sizeof(address->netlink);
	address->netlink = (struct sockaddr_nl){
		.nl_family = AF_NETLINK,
		.nl_pid = peer ? 0 : netlink_of(socket)->id,
		.nl_groups = peer ? 0 : netlink_of(socket)->groups,
	};
	return 0;
}

int netlink_deliver(struct file *file, const void *bytes, size_t size)
{
	struct socket *socket = socket_of(file);

	if (!socket || socket->family != AF_NETLINK)
		return socket ? -EINVAL : -ENOTSOCK;
	if (size == 0)
		return 0;

	struct parcel *parcel = parcel_new(size);
	if (!parcel)
		return -ENOBUFS;
	memcpy(parcel->bytes, bytes, size);
	netlink_name(socket, true, &parcel->source);
	parcel_deliver(socket, parcel);
	return 0;
}

static void flush(struct netlink_request *request)
{
	struct buffer *batch = &request->batch;

	if (batch->failed || netlink_deliver(request->socket->file, batch->data, batch->size) < 0)
		request->socket->error = -ENOBUFS;
	buffer_clear(batch);
}

void netlink_reply(struct netlink_request *request, struct netlink_message *message)
{
	message->header.nlmsg_seq = request->header->nlmsg_seq;
	message->header.nlmsg_pid = netlink_of(request->socket)->id;
	if (request->dump)
		message->header.nlmsg_flags |= NLM_F_MULTI;
	if (request->batch.size + message->header.nlmsg_len > BATCH_MAX)
		flush(request);
	buffer_add(&request->batch, message, message->header.nlmsg_len);
}

static void conclude(struct netlink_request *request, int status)
{
	struct nlmsgerr verdict = { status, *request->header };
	struct netlink_message message;

	flush(request);
	request->dump &= status == 0;
	if (request->dump)
		netlink_begin(&message, NLMSG_DONE, 0, &status, sizeof(status));
	else if (status < 0 || (request->header->nlmsg_flags & NLM_F_ACK))
		netlink_begin(&message, NLMSG_ERROR, NLM_F_CAPPED, &verdict, sizeof(verdict));
	else
		return;
	netlink_reply(request, &message);
	flush(request);
}

static void serve(struct socket *socket, const struct nlmsghdr *header)
{
	struct netlink_request request = { .socket = socket, .header = header };
	int status = 0;

	if ((header->nlmsg_flags & NLM_F_REQUEST) && header->nlmsg_type >= NLMSG_MIN_TYPE) {
		request.dump = header->nlmsg_flags & NLM_F_DUMP;
		status = socket->protocol == NETLINK_ROUTE ? netlink_serve_route(&request)
							   : netlink_serve_diag(&request);
	}
	conclude(&request, status);
	buffer_fini(&request.batch);
}

static long netlink_send(struct socket *socket, struct message *message)
{
	size_t size = message->data->left;
	const struct nlmsghdr *header;
	struct parcel *requests;
	size_t offset = 0;

	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (size == 0 || size > socket_send_buffer(socket))
		return size ? -EMSGSIZE : -ENODATA;

	int status = message->address.size > 0 ? check_peer(&message->address) : 0;
	if (status == 0)
		status = parcel_fill(message->data, size, &requests);
	if (status < 0)
		return status;
	need_id(netlink_of(socket), message->task);
	while ((header = netlink_next(requests->bytes, size, &offset))) {
		if (socket->received_cost > socket_receive_buffer(socket))
			socket->error = -ENOBUFS;
		else
			serve(socket, header);
	}
	parcel_free(requests);
	return (long)size;
}

static long netlink_receive(struct socket *socket, struct message *message)
{
	struct parcel *parcel = parcel_first(socket);

	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (socket->error || !parcel)
		return socket_take_error(socket) ?: -EAGAIN;

	long size = parcel_read(socket, parcel, message);
	if (netlink_of(socket)->packet_info)
		control_put_int(message, SOL_NETLINK, NETLINK_PKTINFO, 0);
	if (socket->options.pass_credentials)
		control_put_identity(message, &parcel->identity);
	if (!(message->flags & MSG_PEEK))
		parcel_discard(socket, parcel);
	return size;
}

static unsigned netlink_poll(struct socket *socket)
{
	return socket_poll_state(socket) | SOCKET_WRITABLE |
	       (socket->parcel_count > 0 ? SOCKET_READABLE : 0);
}

static void netlink_summarize(struct socket *socket, struct socket_summary *summary)
{
	summary->state = TCP_CLOSE;
	summary->unread = socket->parcel_count > 0 ? parcel_first(socket)->size : 0;
}

#define ROW(name, member) SOL_NETLINK, name, .offset = offsetof(struct netlink_socket, member)

static const struct option_row rows[] = {
	{ ROW(NETLINK_CAP_ACK, capped_ack) },	 { ROW(NETLINK_EXT_ACK, extended_ack) },
	{ ROW(NETLINK_GET_STRICT_CHK, strict) }, { ROW(NETLINK_NO_ENOBUFS, no_overruns) },
	{ ROW(NETLINK_PKTINFO, packet_info) },
};
static const struct option_table table = { rows, ARRAY_SIZE(rows) };

static int netlink_set_option(struct socket *socket, struct task *task UNUSED, int level, int name,
			      struct reader value)
{
	struct netlink_socket *self = netlink_of(socket);
	int group;

	if (level != SOL_NETLINK ||
	    (name != NETLINK_ADD_MEMBERSHIP && name != NETLINK_DROP_MEMBERSHIP))
		return option_table_set(table, self, level, name, value);
	if (option_read_int(value, &group) < 0 || group <= 0)
		return -EINVAL;

	uint32_t bit = (size_t)group <= sizeof(bit) * CHAR_BIT ? 1U << (group - 1) : 0;
	self->groups = name == NETLINK_ADD_MEMBERSHIP ? self->groups | bit : self->groups & ~bit;
	return 0;
}

static int netlink_get_option(struct socket *socket, struct task *task UNUSED, int level, int name,
			      struct buffer *value)
{
	return option_table_get(table, netlink_of(socket), level, name, value);
}

static void netlink_visit(struct socket *socket, struct snapshot *snapshot)
{
	struct netlink_socket *self = netlink_of(socket);

	SNAPSHOT_FIELD(snapshot, "netlink.id", self->id);
	SNAPSHOT_FIELD(snapshot, "netlink.groups", self->groups);
	option_table_snapshot(snapshot, table, self);
	snapshot_check(snapshot, socket->type == SOCK_RAW || socket->type == SOCK_DGRAM,
		       "netlink socket");
	if (snapshot_is_loading(snapshot) && self->id)
		hash_add(&ids, &self->link, hash_number(self->id));
}

static void netlink_close(struct socket *socket)
{
	hash_remove(&ids, &netlink_of(socket)->link);
}

static const struct socket_ops netlink_ops = {
	.bind = netlink_bind,
	.connect = netlink_connect,
	.name = netlink_name,
	.send = netlink_send,
	.receive = netlink_receive,
	.poll = netlink_poll,
	.summarize = netlink_summarize,
	.set_option = netlink_set_option,
	.get_option = netlink_get_option,
	.visit = netlink_visit,
	.close = netlink_close,
};
