/* The options at SOL_TCP, and how a socket's options reach its flow. */
#include <netinet/tcp.h>

#include "net/inet/stream.h"
#include "net/link/packet.h"
#include "net/socket/option.h"
#include "net/tunable.h"

#define MSS_MIN 88
#define BUFFER_MIN KIB
#define BUFFER_MAX (128 * MIB)
#define CONGESTION_NAME_SIZE 16
#define USUAL_WINDOW_SEGMENTS 10

static const char congestion_name[CONGESTION_NAME_SIZE] = "cubic";

#define ROW(name, member) SOL_TCP, name, .offset = offsetof(struct stream_options, member)
#define ANY_NUMBER .least = INT32_MIN, .most = INT32_MAX

static const struct option_row rows[] = {
	{ ROW(TCP_CORK, flow.cork) },
	{ ROW(TCP_DEFER_ACCEPT, defer_accept), ANY_NUMBER },
	{ ROW(TCP_FASTOPEN, fast_open), .most = INT32_MAX },
	{ ROW(TCP_FASTOPEN_CONNECT, fast_open_connect), .most = 1 },
	{ ROW(TCP_KEEPCNT, flow.keepalive_count), .least = 1, .most = INT8_MAX },
	{ ROW(TCP_KEEPIDLE, flow.keepalive_idle), .least = 1, .most = INT16_MAX },
	{ ROW(TCP_KEEPINTVL, flow.keepalive_interval), .least = 1, .most = INT16_MAX },
	{ ROW(TCP_LINGER2, linger2), ANY_NUMBER },
	{ ROW(TCP_MAXSEG, flow.max_segment), .most = INT16_MAX },
	{ ROW(TCP_NODELAY, flow.no_delay) },
	{ ROW(TCP_NOTSENT_LOWAT, unsent_low_water), ANY_NUMBER },
	{ ROW(TCP_QUICKACK, quick_ack) },
	{ ROW(TCP_SYNCNT, flow.syn_retries), .least = 1, .most = INT8_MAX },
	{ ROW(TCP_USER_TIMEOUT, flow.user_timeout_ms), .most = INT32_MAX },
	{ ROW(TCP_WINDOW_CLAMP, window_clamp), .most = INT32_MAX },
};
static const struct option_table table = { rows, ARRAY_SIZE(rows) };

void stream_options_init(struct stream_options *options)
{
	*options = (struct stream_options){
		.flow.keepalive_idle = (int)MIN(tunables.keepalive_idle, INT16_MAX),
		.flow.keepalive_interval = (int)MIN(tunables.keepalive_interval, INT16_MAX),
		.flow.keepalive_count = (int)MIN(tunables.keepalive_count, INT8_MAX),
		.flow.syn_retries = (int)tunables.syn_retries,
		.quick_ack = 1,
	};
}

void stream_options_snapshot(struct snapshot *snapshot, struct stream_options *options)
{
	option_table_snapshot(snapshot, table, options);
}

static size_t buffer_limit(int chosen, const unsigned sizes[static TUNABLE_VALUES_MAX])
{
	size_t most = MAX(sizes[TUNABLE_USUAL], sizes[TUNABLE_CEILING]);

	return (size_t)chosen ?: MIN(MAX(most, BUFFER_MIN), BUFFER_MAX);
}

void stream_configure(struct socket *socket)
{
	struct flow *flow = stream_of(socket)->flow;

	if (!flow)
		return;
	flow->options = stream_of(socket)->options.flow;
	flow->options.keepalive = socket->options.keepalive;
	flow->send_limit = buffer_limit(socket->options.send_buffer, tunables.tcp_send_buffer);
	flow->receive_limit =
		buffer_limit(socket->options.receive_buffer, tunables.tcp_receive_buffer);
	flow->unsent_limit = MAX((unsigned)stream_of(socket)->options.unsent_low_water
					 ?: tunables.unsent_low_water,
				 1);
	flow_offer_room(flow);
	if (flow->ops && flow->ops->configure)
		flow->ops->configure(flow);
}

static int set_congestion(struct reader value)
{
	char name[CONGESTION_NAME_SIZE] = "";

	if (value.left == 0)
		return -EINVAL;
	reader_copy(&value, name, MIN(value.left, sizeof(name) - 1));
	return strcmp(name, congestion_name) == 0 ? 0 : -ENOENT;
}

int stream_set_option(struct socket *socket, struct task *task, int level, int name,
		      struct reader value)
{
	int number = 0;

	if (level != SOL_TCP)
		return inet_set_option(socket, task, level, name, value);
	if (name == TCP_CONGESTION)
		return set_congestion(value);
	if (option_read_int(value, &number) < 0 ||
	    (name == TCP_MAXSEG && number && number < MSS_MIN))
		return -EINVAL;
	return option_table_set(table, &stream_of(socket)->options, level, name, value);
}

static struct tcp_info describe(struct stream_socket *self)
{
	const struct ip_address *peer = &self->inet.remote.address;
	const struct socket *socket = stream_base(self);
	struct tcp_info info = {
		.tcpi_state = (uint8_t)stream_state(self),
		.tcpi_snd_mss = MAX(self->options.flow.max_segment, TCP_MSS_DEFAULT),
		.tcpi_snd_cwnd = USUAL_WINDOW_SEGMENTS,
		.tcpi_snd_ssthresh = INT32_MAX,
		.tcpi_unacked = (uint32_t)socket->arrival_count,
		.tcpi_sacked = socket->listening ? (uint32_t)socket->backlog : 0,
	};

	if (!stream_is_open(self))
		return info;
	info.tcpi_pmtu = (uint32_t)MIN(path_mtu(peer), IP_PACKET_MAX);
	info.tcpi_advmss = info.tcpi_pmtu - ip_header_size(peer) - sizeof(struct tcphdr);
	info.tcpi_rcv_mss = info.tcpi_advmss;
	info.tcpi_snd_mss = (uint32_t)self->options.flow.max_segment ?: info.tcpi_advmss;
	if (self->flow->ops->describe)
		self->flow->ops->describe(self->flow, &info);
	return info;
}

static int get_original_destination(const struct flow *flow, int level, struct buffer *value)
{
	union ip_sockaddr address;
	int family = level == SOL_IP ? AF_INET : AF_INET6;

	if (!flow || !flow->dialled.port || ip_family(&flow->dialled.address) != family)
		return -ENOENT;
	return option_answer(value, &address,
			     ip_endpoint_to_sockaddr(&flow->dialled, family, &address));
}

int stream_get_option(struct socket *socket, struct task *task, int level, int name,
		      struct buffer *value)
{
	struct stream_socket *self = stream_of(socket);

	if (name == IP_ORIGINAL_DESTINATION &&
	    (level == SOL_IP || (level == SOL_IPV6 && socket->family == AF_INET6)))
		return get_original_destination(self->flow, level, value);
	if (level != SOL_TCP)
		return inet_get_option(socket, task, level, name, value);
	if (name == TCP_CONGESTION)
		return option_answer(value, congestion_name, sizeof(congestion_name));
	if (name != TCP_INFO && name != TCP_MAXSEG)
		return option_table_get(table, &self->options, level, name, value);

	struct tcp_info info = describe(self);
	return name == TCP_INFO ? option_answer(value, &info, sizeof(info))
				: option_answer_int(value, (int)info.tcpi_snd_mss);
}
