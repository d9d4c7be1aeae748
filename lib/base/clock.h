/* Time as signed nanoseconds. A deadline is a reading of clock_now(). */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US 1000LL
#define NS_PER_MS 1000000LL
#define NS_PER_SECOND 1000000000LL
#define US_PER_SECOND 1000000LL
#define NO_DEADLINE INT64_MAX

/* Saturates at NO_DEADLINE. */
static inline int64_t ns_add(int64_t a, int64_t b)
{
	int64_t sum;

	return __builtin_add_overflow(a, b, &sum) ? NO_DEADLINE : sum;
}

/* Saturates at NO_DEADLINE. */
static inline int64_t ns_from_timespec(struct timespec time)
{
	int64_t whole;

	if (__builtin_mul_overflow(time.tv_sec, NS_PER_SECOND, &whole))
		return NO_DEADLINE;
	return ns_add(whole, time.tv_nsec);
}

static inline struct timespec ns_to_timespec(int64_t ns)
{
	return (struct timespec){ ns / NS_PER_SECOND, ns % NS_PER_SECOND };
}

/* 0 for a clock that the host cannot read. */
static inline int64_t clock_read(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return ns_from_timespec(now);
}

static inline int64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}
