#include "warden/linger.h"

#include "base/fiber.h"
#include "base/loop.h"
#include "relay/relay.h"
#include "warden/sentry.h"

#define LONGEST (120 * NS_PER_SECOND)
#define LONGEST_STALL (10 * NS_PER_SECOND)
#define HURRIED (2 * NS_PER_SECOND)
#define FIRST_PAUSE NS_PER_MS
#define LONGEST_PAUSE (50 * NS_PER_MS)

static struct {
	int64_t end, stall_end, pause;
	uint64_t unsent;
} linger;

void linger_begin(int64_t deadline)
{
	linger.end = MIN(clock_now() + LONGEST, MAX(deadline, clock_now() + HURRIED));
	linger.stall_end = clock_now() + LONGEST_STALL;
}

void linger_hurry(void)
{
	linger.end = MIN(linger.end, clock_now() + HURRIED);
}

/* Returns false, without a pause, if the wait is over. */
static bool pause_for(uint64_t unsent)
{
	int64_t now = clock_now();

	if (unsent != linger.unsent)
		linger.stall_end = now + LONGEST_STALL;
	linger.unsent = unsent;
	if (now >= MIN(linger.end, linger.stall_end))
		return false;
	linger.pause = MIN(linger.pause + FIRST_PAUSE, LONGEST_PAUSE);
	fiber_suspend_until(now + linger.pause);
	return true;
}

/* The sentry's share stands still while the relay's buffers drain, so progress is in the sum. */
uint64_t linger_for_sentry(void)
{
	uint64_t unsent;

	while ((unsent = sentry_count_unsent()) && pause_for(unsent + relay_count_unsent()))
		continue;
	return unsent;
}

uint64_t linger_for_relay(void)
{
	while (relay_lingering() && pause_for(relay_count_unsent()))
		continue;
	return relay_count_unsent();
}
