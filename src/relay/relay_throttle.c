/*
 * --bandwidth. Bytes book time on an imaginary wire, first come first served, so connections share
 * it evenly and the rate does not depend on when timers fire.
 */
#include "relay/relay_core.h"

enum {
	QUANTA_PER_SECOND = 200,
	QUANTUM_MIN = 512,
};

/* Idle time that may be caught up on, and the queue past which datagrams are dropped. */
#define CREDIT_MAX (20 * NS_PER_MS)
#define BACKLOG_MAX (100 * NS_PER_MS)

size_t throttle_quantum(const struct throttle *throttle)
{
	return throttle->rate ? MAX(throttle->rate / QUANTA_PER_SECOND, QUANTUM_MIN) : SIZE_MAX;
}

int64_t throttle_book(struct throttle *throttle, size_t size)
{
	if (!throttle->rate)
		return 0;

	int64_t earliest = clock_now() - CREDIT_MAX;
	throttle->busy_until = MAX(throttle->busy_until, earliest) +
			       (int64_t)(size * NS_PER_SECOND / throttle->rate);
	return throttle->busy_until;
}

bool throttle_admit(struct throttle *throttle, size_t size)
{
	if (throttle->rate && throttle->busy_until > clock_now() + BACKLOG_MAX)
		return false;
	throttle_book(throttle, size);
	return true;
}
