/* The table of connections, their opening and closing, and their face to the socket layer. */
#include "net/tcp/tcp.h"

#include <errno.h>

#include "kernel/charge.h"
#include "net/entropy.h"
#include "net/tunable.h"

/* Half-open and TIME-WAIT connections, which the peer controls. The oldest makes way. */
#define UNATTACHED_MAX 8192

/* We take nothing smaller from a peer, whatever it asks. */
#define MSS_MIN 64

static struct hash connections;
static struct list unattached = LIST_INIT(unattached);
static size_t unattached_count, half_open_count;

static uint64_t hash_of(const struct ip_endpoint *local, const struct ip_endpoint *remote)
{
	return hash_bytes(remote, sizeof(*remote), local->port);
}

struct connection *tcp_find(const struct ip_endpoint *local, const struct ip_endpoint *remote)
{
	hash_for_each_match(struct connection, found, &connections, link, hash_of(local, remote))
		if (ip_endpoint_equal(&found->local, local) &&
		    ip_endpoint_equal(&found->remote, remote))
			return found;
	return NULL;
}

static void leave_unattached(struct connection *connection)
{
	if (!list_is_linked(&connection->unattached))
		return;
	unattached_count--;
	half_open_count -= connection->state == TCP_SYN_RECV;
	list_remove(&connection->unattached);
}

/* SYN cookies let Linux go on answering in a flood, which we do by forgetting the oldest. */
bool tcp_takes_syn(void)
{
	return tunables.syn_cookies || half_open_count < tunables.syn_backlog;
}

static void join_unattached(struct connection *connection)
{
	if (unattached_count == UNATTACHED_MAX)
		tcp_drop(list_first(&unattached, struct connection, unattached), 0);
	list_append(&unattached, &connection->unattached);
	unattached_count++;
	half_open_count += connection->state == TCP_SYN_RECV;
}

void tcp_update_mss(struct connection *connection)
{
	const struct ip_address *peer = &connection->remote.address;
	size_t mss = path_mtu(peer) - ip_header_size(peer) - sizeof(struct tcphdr);

	if (connection->send.peer_mss)
		mss = MIN(mss, connection->send.peer_mss);
	if (connection->flow && connection->flow->options.max_segment)
		mss = MIN(mss, (size_t)connection->flow->options.max_segment);
	connection->send.mss =
		MAX(mss, MSS_MIN) - (connection->timestamps ? TCP_TIMESTAMP_SPACE : 0);
}

struct connection *tcp_new(const struct ip_endpoint *local, const struct ip_endpoint *remote,
			   int state)
{
	struct connection *connection = charged_alloc(sizeof(*connection));
	uint32_t initial = entropy_u32();

	if (!connection)
		return NULL;
	connection->local = *local;
	connection->remote = *remote;
	connection->state = state;
	connection->timestamps = connection->sack = connection->scaled = true;
	connection->send.unacked = connection->send.small_end = initial;
	connection->send.next = initial + 1;
	connection->heard_at = connection->recovery.progress_at = clock_now();
	list_init(&connection->recovery.flight);
	if (state == TCP_SYN_RECV)
		join_unattached(connection);
	hash_add(&connections, &connection->link, hash_of(local, remote));
	return connection;
}

/* Stops everything that needs a flow, and lets the flow go. */
static void release_flow(struct connection *connection, int error)
{
	struct flow *flow = connection->flow;

	timer_cancel(&connection->retransmit_timer);
	timer_cancel(&connection->ack_timer);
	timer_cancel(&connection->pace_timer);
	timer_cancel(&connection->idle_timer);
	recovery_fini(&connection->recovery);
	connection->flow = NULL;
	if (flow)
		flow_detach(flow, error);
}

void tcp_drop(struct connection *connection, int error)
{
	hash_remove(&connections, &connection->link);
	leave_unattached(connection);
	release_flow(connection, error);
	charged_free(connection);
}

void tcp_reset(struct connection *connection, int error)
{
	if (connection->state != TCP_SYN_SENT)
		tcp_send_control(connection, TH_RST | TH_ACK, connection->send.next);
	tcp_drop(connection, error);
}

void tcp_reset_all(void)
{
	hash_for_each(struct connection, connection, &connections, link) {
		if (connection->flow)
			tcp_reset(connection, -ECONNRESET);
		else
			tcp_drop(connection, 0);
	}
}

void tcp_enter_time_wait(struct connection *connection)
{
	connection->state = TCP_TIME_WAIT;
	release_flow(connection, 0);
	join_unattached(connection);
	tcp_arm_idle(connection);
}

static void carry_transmit(struct flow *flow)
{
	tcp_output(flow->link_state);
}

static void carry_drained(struct flow *flow)
{
	tcp_update_window(flow->link_state);
}

static void carry_close(struct flow *flow, bool reset)
{
	struct connection *connection = flow->link_state;

	if (reset || tcp_is_opening(connection)) {
		tcp_reset(connection, 0);
		return;
	}
	connection->orphan = true;
	connection->recovery.progress_at = clock_now();
	tcp_output(connection);
	tcp_arm_idle(connection);
}

static void carry_configure(struct flow *flow)
{
	tcp_output(flow->link_state);
	tcp_arm_idle(flow->link_state);
}

static void carry_describe(const struct flow *flow, struct tcp_info *info)
{
	const struct connection *connection = flow->link_state;
	const struct tcp_recovery *recovery = &connection->recovery;
	size_t mss = connection->send.mss;

	info->tcpi_state = (uint8_t)connection->state;
	info->tcpi_ca_state = recovery->recovering ? TCP_CA_Recovery : TCP_CA_Open;
	info->tcpi_retransmits = (uint8_t)recovery->timeouts;
	info->tcpi_options = (connection->timestamps ? TCPI_OPT_TIMESTAMPS : 0) |
			     (connection->sack ? TCPI_OPT_SACK : 0) |
			     (connection->scaled ? TCPI_OPT_WSCALE : 0);
	info->tcpi_snd_wscale = connection->send.window_shift;
	info->tcpi_rcv_wscale = connection->receive.window_shift;
	info->tcpi_rto = (uint32_t)(tcp_timeout(connection) / NS_PER_US);
	info->tcpi_snd_mss = info->tcpi_rcv_mss = info->tcpi_advmss = (uint32_t)mss;
	info->tcpi_unacked = howmany(connection->send.next - connection->send.unacked, mss);
	info->tcpi_sacked = howmany(recovery->sacked_bytes, mss);
	info->tcpi_lost = howmany(recovery->lost_bytes, mss);
	info->tcpi_pmtu = (uint32_t)path_mtu(&connection->remote.address);
	info->tcpi_rtt = (uint32_t)(recovery->smoothed_rtt / NS_PER_US);
	info->tcpi_rttvar = (uint32_t)(recovery->rtt_variance / NS_PER_US);
	info->tcpi_snd_ssthresh = (uint32_t)MIN(connection->cubic.threshold / mss, INT32_MAX);
	info->tcpi_snd_cwnd = (uint32_t)(connection->cubic.window / mss);
	info->tcpi_total_retrans = recovery->retransmissions;
}

static size_t carry_unsent(const struct flow *flow)
{
	return tcp_is_opening(flow->link_state) ? 0 : tcp_unsent(flow->link_state);
}

static const struct flow_ops carrier = {
	.unsent = carry_unsent,
	.transmit = carry_transmit,
	.drained = carry_drained,
	.close = carry_close,
	.configure = carry_configure,
	.describe = carry_describe,
};

/* TIME-WAIT makes way: timestamps keep the old connection's stragglers out of the new one. */
bool packet_link_holds(const struct ip_endpoint *local, const struct ip_endpoint *remote)
{
	const struct connection *connection = tcp_find(local, remote);

	return connection && connection->state != TCP_TIME_WAIT;
}

int tcp_connect(struct flow *flow, struct task *task UNUSED)
{
	struct connection *connection = tcp_find(&flow->local, &flow->remote);

	if (packet_link_holds(&flow->local, &flow->remote))
		return -EADDRNOTAVAIL;
	if (connection)
		tcp_drop(connection, 0);

	connection = tcp_new(&flow->local, &flow->remote, TCP_SYN_SENT);
	if (!connection)
		return -ENOBUFS;
	connection->flow = flow;
	flow->ops = &carrier;
	flow->link_state = connection;
	packet_counters.tcp_opened++;
	tcp_update_mss(connection);
	tcp_send_syn(connection);
	return 0;
}

int tcp_establish(struct connection *connection)
{
	struct tcp_recovery *recovery = &connection->recovery;

	if (connection->flow) {
		flow_established(connection->flow);
	} else {
		int status = link_accept(&packet_link, &connection->local, &connection->remote,
					 &carrier, connection, &connection->flow);
		if (status < 0)
			return status;
		leave_unattached(connection);
		packet_counters.tcp_accepted++;
	}
	if (recovery->timeouts == 0)
		recovery_sample_rtt(recovery, clock_now() - recovery->sent_at);
	recovery->timeouts = 0;
	connection->state = TCP_ESTABLISHED;
	connection->send.unacked = connection->send.next;
	tcp_update_mss(connection);
	cubic_init(&connection->cubic, connection->send.mss);
	tcp_arm_idle(connection);
	return 0;
}

void tcp_report(const struct ip_endpoint *local, const struct ip_endpoint *remote,
		uint32_t sequence, int error, size_t mtu)
{
	struct connection *connection = tcp_find(local, remote);

	/* Only whoever saw a segment in flight knows its number (RFC 5927). */
	if (!connection || sequence_before(sequence, connection->send.unacked) ||
	    !sequence_before(sequence, connection->send.next))
		return;

	if (error == -EMSGSIZE) {
		size_t before = connection->send.mss;

		path_mtu_lower(&remote->address, mtu);
		tcp_update_mss(connection);
		if (connection->send.mss < before) {
			recovery_lose_all(connection);
			tcp_output(connection);
		}
	} else if (tcp_is_opening(connection)) {
		tcp_drop(connection, error);
	} else {
		connection->soft_error = error;
	}
}
