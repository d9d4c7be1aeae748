/* Data that was only late.
 *
 * A peer with SACK reports what it has had twice (RFC 2883). Each recovery that draws such a report
 * makes us more patient (RFC 8985, section 6.2). One whose every repeat was needless saw no
 * congestion, so its cut of the window is taken back (RFC 3708). */
#include "net/tcp/tcp.h"

/* The allowance grows in steps of this share of a round trip, up to a whole one. */
#define STEPS 4U

/* It starts over after this many recoveries in which nothing was late. */
#define CALM_RECOVERIES 16

int64_t reordering_allowance(const struct connection *connection)
{
	return connection->recovery.least_rtt * (1 + connection->reordering.widenings) / STEPS;
}

void reordering_begin_recovery(struct connection *connection)
{
	struct tcp_reordering *reordering = &connection->reordering;

	if (++reordering->calm > CALM_RECOVERIES)
		reordering->widenings = 0;
	reordering->start = connection->send.unacked;
	reordering->unrefuted = 0;
	reordering->before = connection->cubic;
}

/* Such a block comes first, and lies within what the rest of the segment acknowledges. */
static bool reports_duplicate(const struct segment *segment)
{
	const struct sequence_range *blocks = segment->sacks;

	if (segment->sack_count == 0 || !sequence_before(blocks[0].start, blocks[0].end))
		return false;
	return !sequence_after(blocks[0].end, segment->ack) ||
	       (segment->sack_count > 1 && !sequence_before(blocks[0].start, blocks[1].start) &&
		!sequence_after(blocks[0].end, blocks[1].end));
}

void reordering_acknowledge(struct connection *connection, const struct segment *segment)
{
	struct tcp_reordering *reordering = &connection->reordering;
	struct sequence_range twice = segment->sacks[0];

	if (reordering->unrefuted == 0 || !reports_duplicate(segment) ||
	    sequence_before(twice.start, reordering->start) ||
	    sequence_after(twice.end, connection->recovery.recovery_end))
		return;
	if (reordering->calm > 0)
		reordering->widenings = MIN(reordering->widenings + 1, STEPS - 1);
	reordering->calm = 0;
	reordering->unrefuted -= MIN(reordering->unrefuted, twice.end - twice.start);
	if (reordering->unrefuted == 0 && connection->recovery.lost_bytes == 0 &&
	    reordering->before.window > connection->cubic.window) {
		connection->cubic = reordering->before;
		connection->recovery.recovering = false;
	}
}
