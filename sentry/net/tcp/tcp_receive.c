/* Arriving data, the window that we offer, and when we acknowledge. */
#include "kernel/charge.h"
#include "net/link/shaper.h"
#include "net/tcp/tcp.h"

/* Long enough for a prompt reply to carry the ACK, and too short for Nagle's rule to notice. */
#define ACK_DELAY (2 * NS_PER_MS)

/* Between two full segments and this, the ACK waits only for the frames that are already here. */
#define ACK_AT_ONCE (256 * KIB)

static void ack_fired(struct timer *timer)
{
	tcp_send_ack(container_of(timer, struct connection, ack_timer));
}

static void ack_soon(struct connection *connection)
{
	size_t owed = connection->receive.next - connection->receive.acked;
	int64_t deadline = connection->heard_at + (owed > connection->send.mss ? 0 : ACK_DELAY);

	if (owed >= ACK_AT_ONCE)
		tcp_send_ack(connection);
	else if (!connection->ack_timer.armed || deadline < connection->ack_timer.deadline)
		timer_arm(&connection->ack_timer, deadline, ack_fired);
}

/* Removes the early ranges that touch `range`, and returns it grown to cover them. */
static struct sequence_range absorb(struct tcp_receiver *receive, struct sequence_range range)
{
	size_t kept = 0;

	for (size_t i = 0; i < receive->early_count; i++) {
		struct sequence_range other = receive->early[i];

		if (sequence_after(other.start, range.end) ||
		    sequence_before(other.end, range.start)) {
			receive->early[kept++] = other;
			continue;
		}
		if (sequence_before(other.start, range.start))
			range.start = other.start;
		if (sequence_after(other.end, range.end))
			range.end = other.end;
	}
	receive->early_count = kept;
	return range;
}

/* Stores what is new in the segment and inside the window. Returns how far `next` moves. */
static size_t store(struct connection *connection, const struct segment *segment)
{
	struct tcp_receiver *receive = &connection->receive;
	uint32_t limit = receive->fin_seen ? receive->fin_sequence : receive->edge;
	struct sequence_range range = { segment->sequence,
					segment->sequence + (uint32_t)segment->data.left };

	if (sequence_before(range.start, receive->next))
		range.start = receive->next;
	if (sequence_after(range.end, limit))
		range.end = limit;
	if (!sequence_before(range.start, range.end) ||
	    ring_reserve_for(&connection->flow->receive, range.end - receive->next,
			     charged_payer(connection->flow)) < 0 ||
	    ring_place(&connection->flow->receive, range.start - receive->next,
		       segment->data.next + (range.start - segment->sequence),
		       range.end - range.start) < 0)
		return 0;
	shaper_spend(SHAPER_IN, range.end - range.start);

	range = absorb(receive, range);
	if (range.start == receive->next)
		return range.end - range.start;
	if (receive->early_count < TCP_EARLY_RANGES_MAX) {
		memmove(receive->early + 1, receive->early, receive->early_count++ * sizeof(range));
		receive->early[0] = range;
	}
	return 0;
}

static void take_fin(struct connection *connection, const struct segment *segment)
{
	struct tcp_receiver *receive = &connection->receive;
	uint32_t end = segment->sequence + (uint32_t)segment->data.left;

	if ((segment->flags & TH_FIN) && !receive->fin_seen &&
	    !sequence_after(end, receive->edge) && !sequence_before(end, receive->next)) {
		receive->fin_seen = true;
		receive->fin_sequence = end;
	}
	if (!receive->fin_seen || receive->next != receive->fin_sequence)
		return;
	receive->next++;
	if (sequence_before(receive->edge, receive->next))
		receive->edge = receive->next;
	receive->early_count = 0;
	flow_receive_end(connection->flow);
}

bool tcp_receive(struct connection *connection, const struct segment *segment)
{
	struct tcp_receiver *receive = &connection->receive;
	bool had_gaps = receive->early_count > 0;

	if (segment->data.left == 0 && !(segment->flags & TH_FIN))
		return true;

	size_t advance = store(connection, segment);
	receive->next += (uint32_t)advance;
	if (advance > 0 && !flow_received(connection->flow, advance))
		return false;
	take_fin(connection, segment);

	if (had_gaps || advance != segment->data.left || receive->fin_seen || advance == 0)
		tcp_send_ack(connection);
	else
		ack_soon(connection);
	return true;
}

/* The window that we could offer now. Under a bandwidth limit it opens only as fast as that. */
static uint32_t possible_window(struct connection *connection)
{
	size_t room = connection->flow ? flow_receive_room(connection->flow) : TCP_MAXWIN;

	if (!shaper_allows(SHAPER_IN) && connection->flow) {
		tcp_pace(connection, shaper_ready_at(SHAPER_IN));
		return 0;
	}
	room = MIN(room, MAX(shaper_burst(), 2 * connection->send.mss));
	return (uint32_t)MIN(room, (size_t)TCP_MAXWIN << connection->receive.window_shift);
}

/* Opening by less would invite tiny segments. */
static uint32_t least_step(const struct connection *connection)
{
	size_t half = connection->flow ? connection->flow->receive_limit / 2 : SIZE_MAX;

	return (uint32_t)MIN(connection->send.mss, half);
}

uint32_t tcp_offer_window(struct connection *connection)
{
	struct tcp_receiver *receive = &connection->receive;
	uint32_t possible = possible_window(connection);

	if (possible >= receive->edge - receive->next + least_step(connection))
		receive->edge = receive->next + possible;
	return receive->edge - receive->next;
}

void tcp_update_window(struct connection *connection)
{
	uint32_t offered = connection->receive.edge - connection->receive.next;

	if (tcp_is_opening(connection) || connection->receive.fin_seen)
		return;
	if (possible_window(connection) >= offered + MAX(offered, least_step(connection)))
		tcp_send_ack(connection);
}
