/* CUBIC congestion control (RFC 9438). After a loss, the window follows a cubic curve in time that
 * flattens at the size where the loss happened, and never grows more slowly than Reno's would. */
#include "net/tcp/tcp.h"

#define INITIAL_SEGMENTS 10
#define LEAST_SEGMENTS 2
#define WINDOW_MAX (16 * MIB)

#define CURVE_SCALE 0.4
#define DECREASE 0.7
#define RENO_INCREASE (3 * (1 - DECREASE) / (1 + DECREASE))
#define GROWTH_PER_ROUND_MAX 1.5

#define ROOT_STEPS 32

void cubic_init(struct tcp_cubic *cubic, size_t mss)
{
	*cubic = (struct tcp_cubic){ .window = INITIAL_SEGMENTS * mss, .threshold = SIZE_MAX };
}

void cubic_restart(struct tcp_cubic *cubic, size_t mss, int64_t timeouts)
{
	size_t least = MIN(cubic->window, INITIAL_SEGMENTS * mss);

	/* Slow start may go back to most of what the path has carried. */
	cubic->threshold = MAX(cubic->threshold, cubic->window - cubic->window / 4);
	cubic->epoch = 0;
	for (; timeouts > 0 && cubic->window > least; timeouts--)
		cubic->window = MAX(cubic->window / 2, least);
}

/* By bisection, which keeps the maths library out of the sentry. */
static double cube_root(double value)
{
	double low = 0;
	double high = MAX(value, 1);

	for (int i = 0; i < ROOT_STEPS; i++) {
		double middle = (low + high) / 2;

		*(middle * middle * middle < value ? &low : &high) = middle;
	}
	return low;
}

static double target_window(struct tcp_cubic *cubic, double window, double acknowledged,
			    int64_t rtt)
{
	int64_t now = clock_now();

	if (!cubic->epoch) {
		cubic->epoch = now;
		cubic->peak = MAX(cubic->peak, window);
		cubic->seconds_to_peak = cube_root((cubic->peak - window) / CURVE_SCALE);
		cubic->reno_window = window;
	}
	cubic->reno_window += RENO_INCREASE * acknowledged / window;

	double time = (double)(now + rtt - cubic->epoch) / NS_PER_SECOND - cubic->seconds_to_peak;
	double curve = cubic->peak + CURVE_SCALE * time * time * time;
	return MIN(MAX(MAX(curve, cubic->reno_window), window), GROWTH_PER_ROUND_MAX * window);
}

void cubic_grow(struct tcp_cubic *cubic, size_t acknowledged, size_t mss, int64_t rtt)
{
	/* A window that is not in use proves nothing about the path. */
	if (!cubic->limiting) {
		cubic->epoch = 0;
		return;
	}
	if (cubic->window < cubic->threshold) {
		cubic->window =
			MIN(cubic->window + acknowledged, MIN(cubic->threshold, WINDOW_MAX));
		return;
	}

	double window = (double)cubic->window / (double)mss;
	double target = target_window(cubic, window, (double)acknowledged / (double)mss, rtt);

	cubic->credit += (target - window) / window * (double)acknowledged;
	cubic->window = MIN(cubic->window + (size_t)cubic->credit, WINDOW_MAX);
	cubic->credit -= (double)(size_t)cubic->credit;
}

void cubic_reduce(struct tcp_cubic *cubic, size_t mss)
{
	double window = (double)cubic->window / (double)mss;

	/* A loss below the last peak means new competition, so give way sooner. */
	cubic->peak = window < cubic->peak ? window * (1 + DECREASE) / 2 : window;
	cubic->epoch = 0;
	cubic->threshold = MAX((size_t)((double)cubic->window * DECREASE), LEAST_SEGMENTS * mss);
	cubic->window = cubic->threshold;
}
