/* timerfd_create(2): a timer that can be read and polled. Nothing here suspends, and a file that
 * is not a timer gives -EINVAL. */
#pragma once

#include <time.h>

#include "vfs/file.h"

/* In nanoseconds. A `value` of 0 is a timer that is not armed. */
struct timerfd_setting {
	int64_t value;
	int64_t interval;
};

static inline bool timerfd_has_clock(clockid_t clock)
{
	return clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME;
}

/* `flags` may hold TFD_NONBLOCK. Returns NULL when memory is short. */
struct file *timerfd_new(clockid_t clock, unsigned flags);

int timerfd_get(struct file *file, struct timerfd_setting *setting);

/* `flags` are timerfd_settime()'s. With -ECANCELED, the timer is set all the same. */
int timerfd_set(struct file *file, unsigned flags, struct timerfd_setting setting);
