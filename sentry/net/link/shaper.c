/* Each direction keeps the time until which it has used the link. Sending moves that time on; it
 * may lag the clock only a little, so an idle sandbox saves up no more than a short burst. */
#include "net/link/shaper.h"

#include "base/clock.h"

#define BURSTS_PER_SECOND 20
#define CREDIT_MAX (NS_PER_SECOND / BURSTS_PER_SECOND)

static uint64_t rate;
static int64_t used_until[SHAPER_DIRECTIONS];

void shaper_set_rate(uint64_t bytes_per_second)
{
	rate = bytes_per_second;
}

bool shaper_allows(enum shaper_direction direction)
{
	return rate == 0 || used_until[direction] <= clock_now();
}

void shaper_spend(enum shaper_direction direction, size_t size)
{
	if (rate == 0)
		return;
	used_until[direction] = MAX(used_until[direction], clock_now() - CREDIT_MAX) +
				(int64_t)(size * NS_PER_SECOND / rate);
}

int64_t shaper_ready_at(enum shaper_direction direction)
{
	return used_until[direction];
}

size_t shaper_burst(void)
{
	return rate == 0 ? SIZE_MAX : rate / BURSTS_PER_SECOND;
}
