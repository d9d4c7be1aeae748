/* What to send next: lost data first, then new data, as far as both windows allow. */
#include "net/entropy.h"
#include "net/link/shaper.h"
#include "net/tcp/tcp.h"
#include "net/tunable.h"

#define BURST_MAX (IP_PACKET_MAX - FRAME_HEADERS_MAX)

uint32_t tcp_timestamp_now(void)
{
	static uint32_t origin;

	if (!origin)
		origin = entropy_u32();
	return origin + (uint32_t)(clock_now() / NS_PER_MS);
}

/* A segment that acknowledges all that we have, so that no ACK is owed any more. */
static struct segment segment_for(struct connection *connection, uint8_t flags, uint32_t sequence)
{
	struct tcp_receiver *receive = &connection->receive;

	receive->acked = receive->next;
	timer_cancel(&connection->ack_timer);
	return (struct segment){
		.local = connection->local,
		.remote = connection->remote,
		.sequence = sequence,
		.ack = receive->next,
		.flags = flags,
		.window = (uint16_t)(tcp_offer_window(connection) >> receive->window_shift),
		.has_timestamp = connection->timestamps,
		.timestamp = tcp_timestamp_now(),
		.timestamp_echo = receive->timestamp,
	};
}

void tcp_send_syn(struct connection *connection)
{
	uint8_t flags = connection->state == TCP_SYN_SENT ? TH_SYN : TH_SYN | TH_ACK;
	struct segment segment = segment_for(connection, flags, connection->send.unacked);

	segment.window = (uint16_t)MIN(tcp_offer_window(connection), TCP_MAXWIN);
	segment.mss = (uint16_t)(connection->send.mss +
				 (connection->timestamps ? TCP_TIMESTAMP_SPACE : 0));
	segment.has_window_shift = connection->scaled;
	segment.window_shift = TCP_OUR_WINDOW_SHIFT;
	segment.sack_permitted = connection->sack;
	connection->recovery.sent_at = clock_now();
	segment_send(&segment, NULL, 0);
	tcp_arm_retransmit(connection);
}

/* Only segments without data carry SACK blocks, so that the size of a full one never changes. */
void tcp_send_control(struct connection *connection, uint8_t flags, uint32_t sequence)
{
	struct segment segment = segment_for(connection, flags, sequence);
	size_t room = TCP_SACK_BLOCKS_MAX - connection->timestamps;

	if (connection->sack) {
		segment.sack_count = MIN(connection->receive.early_count, room);
		memcpy(segment.sacks, connection->receive.early, sizeof(segment.sacks));
	}
	segment_send(&segment, NULL, 0);
}

void tcp_send_ack(struct connection *connection)
{
	tcp_send_control(connection, TH_ACK, connection->send.next);
}

static void send_range(struct connection *connection, uint32_t start, uint32_t end)
{
	const struct tcp_sender *send = &connection->send;
	struct segment segment = segment_for(connection, TH_ACK, start);
	struct iovec payload[RING_SPANS] = { 0 };
	size_t offset = start - send->unacked;
	size_t size = end - start;

	if (send->fin_sent && end == send->next) {
		segment.flags |= TH_FIN;
		size--;
	}
	if (size > 0 && offset + size == flow_sendable(connection->flow))
		segment.flags |= TH_PUSH;
	ring_spans(&connection->flow->send, offset, size, payload);
	shaper_spend(SHAPER_OUT, size);
	segment_send(&segment, payload, send->mss);
}

static void resend(struct connection *connection, struct transmission *transmission, size_t limit)
{
	if (transmission->end - transmission->start > limit)
		recovery_split(connection, transmission, transmission->start + (uint32_t)limit);
	recovery_note_resend(connection, transmission);
	send_range(connection, transmission->start, transmission->end);
}

void tcp_resend_first(struct connection *connection)
{
	struct transmission *first = recovery_first_lost(connection);

	if (first)
		resend(connection, first, connection->send.mss);
}

void tcp_resend_last(struct connection *connection)
{
	uint32_t mss = (uint32_t)connection->send.mss;
	struct transmission *last = NULL;

	list_for_each(struct transmission, each, &connection->recovery.flight, member)
		if (!each->sacked)
			last = each;
	if (!last)
		return;
	if (last->end - last->start > mss)
		last = recovery_split(connection, last, last->end - mss) ?: last;
	resend(connection, last, BURST_MAX);
}

size_t tcp_unsent(const struct connection *connection)
{
	const struct tcp_sender *send = &connection->send;

	return send->fin_sent ? 0 : flow_sendable(connection->flow) - (send->next - send->unacked);
}

/* Whether the last few bytes that the guest wrote should wait for more. */
static bool holds_tail(struct connection *connection)
{
	const struct flow_options *options = &connection->flow->options;
	struct tcp_sender *send = &connection->send;

	if (flow_send_shut(connection->flow))
		return false;
	if (!options->cork)
		return !options->no_delay && sequence_after(send->small_end, send->unacked) &&
		       !sequence_after(send->small_end, send->next);

	if (!send->corked_until)
		send->corked_until = clock_now() + FLOW_CORK_TIME;
	if (clock_now() >= send->corked_until)
		return false;
	tcp_pace(connection, send->corked_until);
	return true;
}

static size_t choose_size(struct connection *connection, size_t limit)
{
	const struct tcp_sender *send = &connection->send;
	size_t outstanding = send->next - send->unacked;
	size_t window = send->window > outstanding ? send->window - outstanding : 0;
	size_t unsent = tcp_unsent(connection);
	size_t size = MIN(unsent, MIN(window, limit));

	if (size >= send->mss)
		return size == unsent ? size : size - size % send->mss;
	if (size < unsent)
		return outstanding > 0 ? 0 : size;
	return size > 0 && holds_tail(connection) ? 0 : size;
}

static bool send_new(struct connection *connection, size_t limit)
{
	struct tcp_sender *send = &connection->send;
	size_t size = choose_size(connection, limit);
	bool fin = !send->fin_sent && flow_send_shut(connection->flow) &&
		   size == tcp_unsent(connection);
	uint32_t start = send->next;

	if (size + fin == 0 || !recovery_track(connection, size + fin))
		return false;
	send->next += (uint32_t)(size + fin);
	send->corked_until = 0;
	if (size < send->mss)
		send->small_end = send->next;
	if (fin) {
		send->fin_sent = true;
		connection->state =
			connection->state == TCP_CLOSE_WAIT ? TCP_LAST_ACK : TCP_FIN_WAIT1;
	}
	send_range(connection, start, send->next);
	return true;
}

static bool send_next(struct connection *connection)
{
	size_t mss = connection->send.mss;
	size_t pipe = recovery_pipe(connection);

	if (pipe >= connection->cubic.window) {
		connection->cubic.limiting = true;
		return false;
	}
	if (!shaper_allows(SHAPER_OUT) &&
	    (tcp_unsent(connection) > 0 || connection->recovery.lost_bytes > 0)) {
		tcp_pace(connection, shaper_ready_at(SHAPER_OUT));
		return false;
	}

	size_t limit =
		MIN(connection->cubic.window - pipe + mss - 1, MIN(BURST_MAX, shaper_burst()));
	struct transmission *lost = recovery_first_lost(connection);

	limit = MAX(limit - limit % mss, MIN(mss, BURST_MAX));
	if (!lost)
		return send_new(connection, limit);
	resend(connection, lost, limit);
	return true;
}

static void restart_if_idle(struct connection *connection)
{
	if (!tunables.slow_start_after_idle || connection->send.next != connection->send.unacked ||
	    tcp_unsent(connection) == 0)
		return;

	int64_t now = clock_now();
	int64_t timeouts =
		(now - MAX(connection->recovery.sent_at, connection->send.restarted_at)) /
		tcp_timeout(connection);
	if (timeouts > 0) {
		cubic_restart(&connection->cubic, connection->send.mss, timeouts);
		connection->send.restarted_at = now;
	}
}

void tcp_output(struct connection *connection)
{
	if (tcp_is_opening(connection) || !connection->flow)
		return;
	restart_if_idle(connection);
	while (send_next(connection))
		continue;
	flow_offer_room(connection->flow);
	tcp_arm_retransmit(connection);
}

static void pace_fired(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, pace_timer);

	tcp_output(connection);
	tcp_update_window(connection);
}

void tcp_pace(struct connection *connection, int64_t deadline)
{
	if (!connection->pace_timer.armed || deadline < connection->pace_timer.deadline)
		timer_arm(&connection->pace_timer, deadline, pace_fired);
}
