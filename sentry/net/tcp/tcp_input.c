/* What an arriving segment does to a connection, in the order of RFC 9293, section 3.10.7. */
#include <errno.h>

#include "net/tcp/tcp.h"

#define DEFAULT_MSS_V6 1220
#define CHALLENGE_INTERVAL (100 * NS_PER_MS)

/* The peer's clock may have wrapped after this long. */
#define TIMESTAMP_LIFETIME (NS_PER_SECOND * 24 * 24 * 60 * 60)

/* No window that the peer was offered reaches further back than this. */
#define ACK_AGE_MAX ((uint32_t)TCP_MAXWIN << TCP_OUR_WINDOW_SHIFT)

static uint32_t segment_length(const struct segment *segment)
{
	return (uint32_t)segment->data.left + !!(segment->flags & TH_SYN) +
	       !!(segment->flags & TH_FIN);
}

static bool is_bare_syn(const struct segment *segment)
{
	return (segment->flags & (TH_SYN | TH_ACK | TH_RST | TH_FIN)) == TH_SYN;
}

static void refuse(const struct segment *segment)
{
	struct segment reset = { .local = segment->local, .remote = segment->remote };

	if (segment->flags & TH_RST)
		return;
	if (segment->flags & TH_ACK) {
		reset.flags = TH_RST;
		reset.sequence = segment->ack;
	} else {
		reset.flags = TH_RST | TH_ACK;
		reset.ack = segment->sequence + segment_length(segment);
	}
	segment_send(&reset, NULL, 0);
}

/* Says where we are, to a segment that makes no sense. Two confused ends must not loop. */
static void challenge(struct connection *connection)
{
	int64_t now = clock_now();

	if (now - connection->challenged_at < CHALLENGE_INTERVAL)
		return;
	connection->challenged_at = now;
	tcp_send_ack(connection);
}

static void take_syn(struct connection *connection, const struct segment *segment)
{
	struct tcp_receiver *receive = &connection->receive;
	struct tcp_sender *send = &connection->send;

	receive->next = receive->acked = segment->sequence + 1;
	receive->edge = receive->next;
	receive->timestamp = segment->timestamp;
	receive->timestamp_at = clock_now();
	connection->timestamps = segment->has_timestamp;
	connection->sack = segment->sack_permitted;
	connection->scaled = segment->has_window_shift;
	if (connection->scaled) {
		send->window_shift = MIN(segment->window_shift, TCP_MAX_WINSHIFT);
		receive->window_shift = TCP_OUR_WINDOW_SHIFT;
	}
	send->window = segment->window;
	send->window_sequence = segment->sequence;
	send->peer_mss = segment->mss;
	if (!send->peer_mss)
		send->peer_mss =
			ip_is_v4(&segment->remote.address) ? TCP_MSS_DEFAULT : DEFAULT_MSS_V6;
	tcp_update_mss(connection);
}

static void input_closed(const struct segment *segment)
{
	int status = is_bare_syn(segment) ? link_listening(&segment->local, &segment->remote)
					  : -ECONNREFUSED;

	if (status == -ECONNREFUSED)
		refuse(segment);
	if (status < 0 || !tcp_takes_syn())
		return;

	struct connection *connection = tcp_new(&segment->local, &segment->remote, TCP_SYN_RECV);
	if (!connection)
		return;
	take_syn(connection, segment);
	tcp_send_syn(connection);
}

/* The peer has an earlier connection on these ports, most likely in TIME-WAIT. Our reset ends
 * that, so the next SYN need not wait for the timer. Once is enough: some peers ignore the reset.
 */
static void clear_the_way(struct connection *connection, const struct segment *segment)
{
	refuse(segment);
	if ((segment->flags & TH_RST) || connection->recovery.timeouts > 0)
		return;
	connection->recovery.timeouts++;
	tcp_send_syn(connection);
}

static void input_syn_sent(struct connection *connection, const struct segment *segment)
{
	bool acknowledges = segment->flags & TH_ACK;

	if (acknowledges && segment->ack != connection->send.next) {
		clear_the_way(connection, segment);
	} else if (segment->flags & TH_RST) {
		if (acknowledges)
			tcp_drop(connection, -ECONNREFUSED);
	} else if ((segment->flags & TH_SYN) && acknowledges) {
		take_syn(connection, segment);
		tcp_establish(connection);
		tcp_send_ack(connection);
		tcp_output(connection);
	} else if (segment->flags & TH_SYN) {
		take_syn(connection, segment);
		connection->state = TCP_SYN_RECV;
		tcp_send_syn(connection);
	}
}

static bool is_stale(const struct connection *connection, const struct segment *segment)
{
	return connection->timestamps && segment->has_timestamp &&
	       sequence_before(segment->timestamp, connection->receive.timestamp) &&
	       clock_now() - connection->receive.timestamp_at < TIMESTAMP_LIFETIME;
}

/* As on Linux, a segment that only touches the window counts, for the sake of its ACK. */
static bool is_in_window(const struct connection *connection, const struct segment *segment)
{
	return !sequence_before(segment->sequence + segment_length(segment),
				connection->receive.next) &&
	       !sequence_after(segment->sequence, connection->receive.edge);
}

static void input_reset(struct connection *connection, const struct segment *segment)
{
	/* A peer that resets after its FIN may reuse the FIN's number. */
	uint32_t next = connection->receive.next;
	bool after_fin = connection->receive.fin_seen && segment->sequence == next - 1;

	/* RFC 1337: nothing cuts TIME-WAIT short. */
	if (connection->state == TCP_TIME_WAIT)
		return;
	if (segment->sequence == next || after_fin)
		tcp_drop(connection, tcp_is_opening(connection) ? -ECONNREFUSED : -ECONNRESET);
	else if (is_in_window(connection, segment))
		challenge(connection);
}

/* Returns whether to go on with the segment. */
static bool screen(struct connection *connection, const struct segment *segment)
{
	if (segment->flags & TH_RST) {
		input_reset(connection, segment);
		return false;
	}
	if (connection->state == TCP_SYN_RECV && is_bare_syn(segment) &&
	    segment->sequence + 1 == connection->receive.next) {
		connection->recovery.timeouts = MAX(connection->recovery.timeouts, 1);
		tcp_send_syn(connection);
		return false;
	}
	if (segment->flags & TH_SYN) {
		challenge(connection);
		return false;
	}
	if (is_stale(connection, segment) || !is_in_window(connection, segment)) {
		if (segment_length(segment) > 0)
			tcp_send_ack(connection);
		else
			challenge(connection);
		return false;
	}
	if (segment->has_timestamp &&
	    !sequence_after(segment->sequence, connection->receive.acked)) {
		connection->receive.timestamp = segment->timestamp;
		connection->receive.timestamp_at = clock_now();
	}
	return segment->flags & TH_ACK;
}

static bool complete_open(struct connection *connection, const struct segment *segment)
{
	if (segment->ack != connection->send.next) {
		refuse(segment);
		return false;
	}

	/* With the backlog full, our SYN goes out again and brings another ACK. */
	int status = tcp_establish(connection);
	if (status == -ECONNREFUSED)
		tcp_reset(connection, 0);
	return status == 0;
}

static bool take_ack(struct connection *connection, const struct segment *segment)
{
	struct tcp_sender *send = &connection->send;
	uint32_t window = (uint32_t)segment->window << send->window_shift;

	if (sequence_after(segment->ack, send->next) ||
	    sequence_before(segment->ack, send->unacked - ACK_AGE_MAX)) {
		challenge(connection);
		return false;
	}
	connection->heard_at = clock_now();
	connection->unanswered = 0;
	reordering_acknowledge(connection, segment);
	if (sequence_before(segment->ack, send->unacked))
		return true;

	bool advances = segment->ack != send->unacked;
	bool duplicate = !advances && window == send->window && segment_length(segment) == 0;
	size_t data = segment->ack - send->unacked;

	if (advances || !sequence_before(segment->sequence, send->window_sequence)) {
		/* Probing a closed window backs off too, and says nothing of the path. */
		if (send->window == 0 && window > 0)
			connection->recovery.timeouts = 0;
		send->window = window;
		send->window_sequence = segment->sequence;
	}
	if (advances && send->fin_sent && segment->ack == send->next)
		data--;
	if (advances)
		connection->soft_error = 0;
	if (data > 0)
		flow_sent(connection->flow, data);
	recovery_acknowledge(connection, segment, duplicate);
	return true;
}

/* The closing states follow from three facts. Returns false once both sides have finished. */
static bool settle_state(struct connection *connection)
{
	const struct tcp_receiver *receive = &connection->receive;
	bool fin_acked =
		connection->send.fin_sent && connection->send.unacked == connection->send.next;
	bool fin_received = receive->fin_seen && receive->next == receive->fin_sequence + 1;

	if (fin_acked && fin_received) {
		if (connection->state == TCP_LAST_ACK)
			tcp_drop(connection, 0);
		else
			tcp_enter_time_wait(connection);
		return false;
	}
	if (fin_acked && connection->state != TCP_FIN_WAIT2) {
		connection->state = TCP_FIN_WAIT2;
		tcp_arm_idle(connection);
	} else if (fin_received && connection->state == TCP_ESTABLISHED) {
		connection->state = TCP_CLOSE_WAIT;
	} else if (fin_received && connection->state == TCP_FIN_WAIT1) {
		connection->state = TCP_CLOSING;
	}
	return true;
}

static void input_synchronized(struct connection *connection, const struct segment *segment)
{
	if (!screen(connection, segment))
		return;
	if (connection->state == TCP_TIME_WAIT) {
		if (segment->flags & TH_FIN)
			connection->heard_at = clock_now();
		if (segment_length(segment) > 0)
			tcp_send_ack(connection);
		return;
	}
	if (connection->state == TCP_SYN_RECV && !complete_open(connection, segment))
		return;
	if (!take_ack(connection, segment))
		return;
	if (!tcp_receive(connection, segment))
		tcp_reset(connection, -ECONNRESET);
	else if (settle_state(connection))
		tcp_output(connection);
}

/* RFC 6191: a new connection may take over from one in TIME-WAIT. */
static bool reopens(const struct connection *connection, const struct segment *segment)
{
	if (connection->state != TCP_TIME_WAIT || !is_bare_syn(segment))
		return false;
	if (connection->timestamps && segment->has_timestamp &&
	    segment->timestamp != connection->receive.timestamp)
		return sequence_after(segment->timestamp, connection->receive.timestamp);
	return sequence_after(segment->sequence, connection->receive.next);
}

void tcp_input(const struct packet *packet)
{
	struct segment segment;

	packet_counters.tcp_received++;
	if (!segment_parse(packet, &segment)) {
		packet_counters.tcp_malformed++;
		return;
	}
	if (port_is_hosts(segment.local.port))
		return;

	struct connection *connection = tcp_find(&segment.local, &segment.remote);
	if (connection && reopens(connection, &segment)) {
		tcp_drop(connection, 0);
		connection = NULL;
	}
	if (!connection)
		input_closed(&segment);
	else if (connection->state == TCP_SYN_SENT)
		input_syn_sent(connection, &segment);
	else
		input_synchronized(connection, &segment);
}
