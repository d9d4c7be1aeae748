/* What is in flight, and what was lost.
 *
 * Every burst that leaves is remembered with its time and its place in the order of sending. A
 * burst counts as lost once a later one has arrived and a round trip has passed (RACK). That one
 * rule finds lost retransmissions too. With a peer that has no SACK, three duplicate ACKs do. */
#include "kernel/charge.h"
#include "net/tcp/tcp.h"

#define TRANSMISSIONS_MAX 4096
#define DUPLICATE_ACKS_FOR_LOSS 3

/* The weights of RFC 6298, as divisors. */
#define RTT_GAIN 8
#define VARIANCE_GAIN 4

static size_t length_of(const struct transmission *transmission)
{
	return transmission->end - transmission->start;
}

static struct transmission *transmission_new(struct tcp_recovery *recovery)
{
	struct transmission *transmission =
		recovery->count < TRANSMISSIONS_MAX ? charged_alloc(sizeof(*transmission)) : NULL;

	recovery->count += transmission != NULL;
	return transmission;
}

static void set_marks(struct tcp_recovery *recovery, struct transmission *transmission, bool sacked,
		      bool lost)
{
	size_t length = length_of(transmission);

	recovery->sacked_bytes += sacked * length - transmission->sacked * length;
	recovery->lost_bytes += lost * length - transmission->lost * length;
	transmission->sacked = sacked;
	transmission->lost = lost;
}

static void transmission_free(struct tcp_recovery *recovery, struct transmission *transmission)
{
	set_marks(recovery, transmission, false, false);
	list_remove(&transmission->member);
	recovery->count--;
	charged_free(transmission);
}

void recovery_fini(struct tcp_recovery *recovery)
{
	list_for_each_safe(struct transmission, transmission, &recovery->flight, member)
		transmission_free(recovery, transmission);
}

static void stamp(struct tcp_recovery *recovery, struct transmission *transmission)
{
	transmission->sent_at = recovery->sent_at = clock_now();
	transmission->order = ++recovery->sent_order;
}

bool recovery_track(struct connection *connection, size_t size)
{
	struct tcp_recovery *recovery = &connection->recovery;
	struct transmission *transmission = transmission_new(recovery);

	if (!transmission)
		return false;
	transmission->start = connection->send.next;
	transmission->end = transmission->start + (uint32_t)size;
	stamp(recovery, transmission);
	if (list_is_empty(&recovery->flight))
		recovery->progress_at = recovery->sent_at;
	list_append(&recovery->flight, &transmission->member);
	return true;
}

void recovery_note_resend(struct connection *connection, struct transmission *transmission)
{
	struct tcp_recovery *recovery = &connection->recovery;
	size_t segments = howmany(length_of(transmission), connection->send.mss);

	set_marks(recovery, transmission, false, false);
	stamp(recovery, transmission);
	transmission->repeated = true;
	if (recovery->recovering)
		connection->reordering.unrefuted += length_of(transmission);
	recovery->retransmissions += segments;
	packet_counters.tcp_retransmitted += segments;
}

struct transmission *recovery_split(struct connection *connection,
				    struct transmission *transmission, uint32_t sequence)
{
	struct transmission *second = transmission_new(&connection->recovery);

	if (!second)
		return NULL;
	*second = *transmission;
	second->start = transmission->end = sequence;
	list_prepend(&transmission->member, &second->member);
	return second;
}

struct transmission *recovery_first_lost(struct connection *connection)
{
	if (connection->recovery.lost_bytes == 0)
		return NULL;
	list_for_each(struct transmission, transmission, &connection->recovery.flight, member)
		if (transmission->lost)
			return transmission;
	return NULL;
}

size_t recovery_pipe(const struct connection *connection)
{
	return connection->send.next - connection->send.unacked -
	       connection->recovery.sacked_bytes - connection->recovery.lost_bytes;
}

void recovery_sample_rtt(struct tcp_recovery *recovery, int64_t rtt)
{
	int64_t error = rtt - recovery->smoothed_rtt;

	recovery->latest_rtt = rtt;
	recovery->backoff = 0;
	if (recovery->smoothed_rtt == 0) {
		recovery->smoothed_rtt = recovery->least_rtt = MAX(rtt, 1);
		recovery->rtt_variance = rtt / 2;
		return;
	}
	recovery->least_rtt = MIN(recovery->least_rtt, rtt);
	recovery->rtt_variance += (MAX(error, -error) - recovery->rtt_variance) / VARIANCE_GAIN;
	recovery->smoothed_rtt += error / RTT_GAIN;
}

static void note_delivery(struct connection *connection, const struct transmission *transmission)
{
	struct tcp_recovery *recovery = &connection->recovery;
	int64_t rtt = connection->heard_at - transmission->sent_at;

	/* An answer that comes too soon after a repeat was meant for the original. */
	if (transmission->sacked || (transmission->repeated && rtt < recovery->least_rtt / 2))
		return;
	if (!transmission->repeated && transmission->order > recovery->delivered_order)
		recovery_sample_rtt(recovery, rtt);
	recovery->delivered_order = MAX(recovery->delivered_order, transmission->order);
	recovery->probes = 0;
}

/* Only the echo tells which copy of a repeated segment an ACK answers (RFC 7323). Without it, a
 * path that has become slower than the timers would never be measured again. Its clock is coarse,
 * so it is believed only when it shows a rise. */
static void take_echo(struct connection *connection, const struct segment *segment)
{
	struct tcp_recovery *recovery = &connection->recovery;
	const struct transmission *oldest =
		list_first(&recovery->flight, struct transmission, member);

	if (!connection->timestamps || !segment->has_timestamp || !oldest || !oldest->repeated)
		return;

	int64_t rtt = (int64_t)(tcp_timestamp_now() - segment->timestamp_echo) * NS_PER_MS;
	if (rtt > TCP_TIMEOUT_MAX)
		return;
	recovery->backoff = 0;
	if (rtt > recovery->smoothed_rtt + NS_PER_MS)
		recovery_sample_rtt(recovery, rtt);
}

static void take_cumulative(struct connection *connection, uint32_t ack)
{
	struct tcp_recovery *recovery = &connection->recovery;

	list_for_each_safe(struct transmission, transmission, &recovery->flight, member) {
		if (!sequence_before(transmission->start, ack))
			break;
		note_delivery(connection, transmission);
		if (!sequence_after(transmission->end, ack)) {
			transmission_free(recovery, transmission);
			continue;
		}

		struct transmission before = *transmission;
		set_marks(recovery, transmission, false, false);
		transmission->start = ack;
		set_marks(recovery, transmission, before.sacked, before.lost);
	}
	connection->send.unacked = ack;
}

static void take_block(struct connection *connection, struct sequence_range block)
{
	if (!sequence_after(block.start, connection->send.unacked) ||
	    !sequence_before(block.start, block.end) ||
	    sequence_after(block.end, connection->send.next))
		return;

	list_for_each(struct transmission, each, &connection->recovery.flight, member) {
		if (!sequence_before(each->start, block.end))
			break;
		if (each->sacked || !sequence_after(each->end, block.start))
			continue;
		if (sequence_before(each->start, block.start)) {
			recovery_split(connection, each, block.start);
			continue;
		}
		if (sequence_after(each->end, block.end) &&
		    !recovery_split(connection, each, block.end))
			break;
		note_delivery(connection, each);
		set_marks(&connection->recovery, each, true, false);
	}
}

static void begin_recovery(struct connection *connection)
{
	if (connection->recovery.recovering || connection->recovery.lost_bytes == 0)
		return;
	connection->recovery.recovering = true;
	connection->recovery.recovery_end = connection->send.next;
	reordering_begin_recovery(connection);
	cubic_reduce(&connection->cubic, connection->send.mss);
	tcp_resend_first(connection);
}

void recovery_detect_loss(struct connection *connection)
{
	struct tcp_recovery *recovery = &connection->recovery;
	int64_t patience = recovery->latest_rtt + reordering_allowance(connection);
	int64_t now = clock_now();
	bool delivered_beyond = false;

	recovery->reorder_at = 0;
	if (recovery->sacked_bytes == 0 && !recovery->recovering)
		return;

	/* Backwards, since the parts of one burst left in the order of their numbers. */
	for (struct list *link = recovery->flight.prev; link != &recovery->flight;
	     link = link->prev) {
		struct transmission *each = container_of(link, struct transmission, member);

		delivered_beyond |= each->sacked && each->order == recovery->delivered_order;
		if (each->sacked || each->lost ||
		    each->order >= recovery->delivered_order + delivered_beyond)
			continue;
		if (now >= each->sent_at + patience)
			set_marks(recovery, each, false, true);
		else
			recovery->reorder_at = MAX(recovery->reorder_at, each->sent_at + patience);
	}
	begin_recovery(connection);
}

/* A peer may discard what it has selectively acknowledged, so that is forgotten too. */
void recovery_lose_all(struct connection *connection)
{
	struct tcp_recovery *recovery = &connection->recovery;

	list_for_each(struct transmission, transmission, &recovery->flight, member)
		set_marks(recovery, transmission, false, true);
	recovery->recovering = true;
	recovery->recovery_end = connection->send.next;
	recovery->reorder_at = 0;
}

/* NewReno (RFC 6582): three duplicates, or a partial ACK, point at the first segment. */
static void infer_loss(struct connection *connection, bool advanced, bool duplicate)
{
	struct tcp_recovery *recovery = &connection->recovery;
	struct transmission *first = list_first(&recovery->flight, struct transmission, member);

	recovery->duplicate_acks = advanced ? 0 : recovery->duplicate_acks + duplicate;
	if (!first || first->lost)
		return;
	if (recovery->recovering ? !advanced || first->repeated
				 : recovery->duplicate_acks < DUPLICATE_ACKS_FOR_LOSS)
		return;
	if (length_of(first) > connection->send.mss)
		recovery_split(connection, first, first->start + (uint32_t)connection->send.mss);
	set_marks(recovery, first, false, true);
	begin_recovery(connection);
	tcp_resend_first(connection);
}

void recovery_acknowledge(struct connection *connection, const struct segment *segment,
			  bool duplicate)
{
	struct tcp_recovery *recovery = &connection->recovery;
	struct tcp_cubic *cubic = &connection->cubic;
	size_t advance = segment->ack - connection->send.unacked;

	if (advance > 0) {
		recovery->backoff += recovery->timeouts;
		recovery->timeouts = 0;
		take_echo(connection, segment);
		take_cumulative(connection, segment->ack);
		recovery->progress_at = connection->heard_at;
		if (!recovery->recovering || cubic->window < cubic->threshold)
			cubic_grow(cubic, advance, connection->send.mss, recovery->smoothed_rtt);
		if (!sequence_before(segment->ack, recovery->recovery_end))
			recovery->recovering = false;
		if (list_is_empty(&recovery->flight))
			cubic->limiting = false;
	}
	if (!connection->sack) {
		infer_loss(connection, advance > 0, duplicate);
		return;
	}
	for (size_t i = 0; i < segment->sack_count; i++)
		take_block(connection, segment->sacks[i]);
	recovery_detect_loss(connection);
}
