/* One-shot timers on the event loop. Arming cannot fail. Callbacks run outside any fiber, so
 * they must not suspend. All zeroes is a timer that is not armed. */
#pragma once

#include "base/clock.h"
#include "base/macro.h"

struct timer {
	int64_t deadline;
	void (*fire)(struct timer *timer);
	struct timer *child, *next, *prev; /* its place in a pairing heap */
	bool armed;
};

/* Replaces any earlier deadline. NO_DEADLINE cancels. */
void timer_arm(struct timer *timer, int64_t deadline, void (*fire)(struct timer *timer));
void timer_cancel(struct timer *timer);

/* For the loop: fires what is due, and returns the next deadline. */
int64_t timers_fire(void);
/* For a forked child: forgets the parent's timers. */
void timers_reset(void);
