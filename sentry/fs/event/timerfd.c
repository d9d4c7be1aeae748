/* Expirations are counted by arithmetic when someone looks. The loop's timer only makes the file
 * readable, and is not armed again until it has been read, so a short interval that nobody reads
 * costs nothing. */
#include "fs/event/timerfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/timerfd.h>

#include "base/timer.h"
#include "kernel/charge.h"
#include "kernel/clock_step.h"
#include "kernel/uio.h"
#include "vfs/file_snapshot.h"
#include "vfs/readiness.h"

struct timerfd {
	clockid_t clock;
	unsigned set_flags;
	bool armed;
	bool cancelled; /* by a step of the clock, of which the guest has yet to hear */
	int64_t next; /* by clock_now() */
	int64_t lead; /* how far its own clock was ahead of that, when `next` was worked out */
	int64_t interval;
	uint64_t ticks;
	struct timer timer;
	struct waiter step;
	struct waitq changed;
};

static const struct file_ops timerfd_ops;

/* Counts what has expired, and returns the time. */
static int64_t catch_up(struct timerfd *timer)
{
	int64_t now = clock_now();

	if (!timer->armed || now < timer->next)
		return now;
	if (timer->interval == 0) {
		timer->ticks++;
		timer->armed = false;
		return now;
	}

	int64_t missed = (now - timer->next) / timer->interval;

	timer->ticks += missed + 1;
	timer->next = ns_add(timer->next + missed * timer->interval, timer->interval);
	return now;
}

static void expire(struct timer *alarm)
{
	waitq_wake(&container_of(alarm, struct timerfd, timer)->changed, POLL_READABLE);
}

static void start_over(struct timerfd *timer)
{
	timer->ticks = 0;
	timer_arm(&timer->timer, timer->armed ? timer->next : NO_DEADLINE, expire);
}

/* A time that was given relative to CLOCK_REALTIME is a duration, which no step changes. */
static int64_t lead_of(const struct timerfd *timer)
{
	bool follows = timer->clock == CLOCK_BOOTTIME ||
		       (timer->clock == CLOCK_REALTIME && (timer->set_flags & TFD_TIMER_ABSTIME));
	/* In this order, the time between the two readings makes an expiry late, never early. */
	int64_t own = follows ? clock_read(timer->clock) : 0;

	return follows ? own - clock_now() : 0;
}

static bool is_cancellable(const struct timerfd *timer)
{
	return timer->clock == CLOCK_REALTIME &&
	       timer->set_flags == (TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET);
}

static void follow_step(struct waiter *step, UNUSED uint32_t events)
{
	struct timerfd *timer = container_of(step, struct timerfd, step);
	int64_t lead = lead_of(timer);

	if (timer->armed && timer->next != NO_DEADLINE) {
		timer->next = ns_add(timer->next, timer->lead - lead);
		timer_arm(&timer->timer, timer->next, expire);
	}
	timer->lead = lead;
	timer->cancelled = is_cancellable(timer);
	if (timer->cancelled)
		expire(&timer->timer);
}

static void timerfd_init(struct timerfd *timer)
{
	waitq_init(&timer->changed);
	waiter_add(&timer->step, &clock_stepped, WAIT_ANY, follow_step);
}

int timerfd_get(struct file *file, struct timerfd_setting *setting)
{
	if (file->ops != &timerfd_ops)
		return -EINVAL;

	struct timerfd *timer = file->private;
	int64_t now = catch_up(timer);

	*setting =
		(struct timerfd_setting){ timer->armed ? timer->next - now : 0, timer->interval };
	return 0;
}

int timerfd_set(struct file *file, unsigned flags, struct timerfd_setting setting)
{
	if (file->ops != &timerfd_ops)
		return -EINVAL;

	struct timerfd *timer = file->private;
	bool was_cancelled = timer->cancelled;

	timer->set_flags = flags;
	timer->armed = setting.value != 0;
	timer->cancelled = false;
	timer->lead = lead_of(timer);
	timer->next = ns_add(setting.value, flags & TFD_TIMER_ABSTIME ? -timer->lead : clock_now());
	timer->interval = setting.interval;
	start_over(timer);
	return was_cancelled && timer->armed && is_cancellable(timer) ? -ECANCELED : 0;
}

static long timerfd_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct timerfd *timer = file->private;

	if (dst->left < sizeof(timer->ticks))
		return -EINVAL;
	for (catch_up(timer); timer->ticks == 0 && !timer->cancelled; catch_up(timer)) {
		int result = file_io_wait(io, &timer->changed, POLLIN);

		if (result < 0)
			return result;
	}
	if (timer->cancelled) {
		timer->cancelled = false;
		start_over(timer);
		return -ECANCELED;
	}
	if (uio_copy_out(dst, &timer->ticks, sizeof(timer->ticks)) != sizeof(timer->ticks))
		return -EFAULT;
	start_over(timer);
	return sizeof(timer->ticks);
}

static unsigned timerfd_poll(struct file *file, struct poll_table *table)
{
	struct timerfd *timer = file->private;

	poll_watch(table, &timer->changed);
	catch_up(timer);
	return timer->ticks || timer->cancelled ? POLLIN : 0;
}

static int timerfd_describe(struct file *file, char *text, size_t size)
{
	const struct timerfd *timer = file->private;
	struct timerfd_setting setting = { 0 };

	timerfd_get(file, &setting);

	struct timespec value = ns_to_timespec(setting.value);
	struct timespec interval = ns_to_timespec(setting.interval);

	return snprintf(text, size,
			"clockid: %d\nticks: %" PRIu64 "\nsettime flags: 0%o\n"
			"it_value: (%ld, %ld)\nit_interval: (%ld, %ld)\n",
			timer->clock, timer->ticks, timer->set_flags, value.tv_sec, value.tv_nsec,
			interval.tv_sec, interval.tv_nsec);
}

static void timerfd_release(struct file *file)
{
	struct timerfd *timer = file->private;

	timer_cancel(&timer->timer);
	waiter_remove(&timer->step);
	charged_free(timer);
}

struct file *timerfd_new(clockid_t clock, unsigned flags)
{
	struct file *file = file_new_with_state(&timerfd_ops, O_RDWR | (flags & TFD_NONBLOCK),
						sizeof(struct timerfd));

	if (!file)
		return NULL;

	struct timerfd *timer = file->private;

	timer->clock = clock;
	timerfd_init(timer);
	return file;
}

static void timerfd_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct timerfd *timer = snapshot_file_state(snapshot, file, sizeof(*timer));

	if (!timer)
		return;
	SNAPSHOT_FIELD(snapshot, "timerfd.clock", timer->clock);
	SNAPSHOT_FIELD(snapshot, "timerfd.set_flags", timer->set_flags);
	SNAPSHOT_FIELD(snapshot, "timerfd.interval", timer->interval);
	SNAPSHOT_FIELD(snapshot, "timerfd.ticks", timer->ticks);
	snapshot_bool(snapshot, &timer->armed);
	if (snapshot_has(snapshot, "timerfd.cancelled"))
		snapshot_bool(snapshot, &timer->cancelled);
	if (!snapshot_check(snapshot, timerfd_has_clock(timer->clock), "a timerfd's clock"))
		return;

	/* An absolute expiry is kept by its own clock, which may have moved on further. */
	int64_t lead =
		timer->set_flags & TFD_TIMER_ABSTIME ? clock_read(timer->clock) - clock_now() : 0;
	int64_t expiry = timer->armed ? MAX(ns_add(timer->next, lead), 0) : 0;

	SNAPSHOT_FIELD(snapshot, "timerfd.expiry", expiry);
	if (!snapshot_check(snapshot, expiry >= 0 && timer->interval >= 0, "a timerfd") ||
	    !snapshot_is_loading(snapshot))
		return;
	timerfd_init(timer);
	timer->lead = lead_of(timer);
	timer->next = ns_add(expiry, -lead);
	timer_arm(&timer->timer, timer->armed ? timer->next : NO_DEADLINE, expire);
}

static const struct file_ops timerfd_ops = {
	.name = "timerfd",
	.read = timerfd_read,
	.seek = file_seek_nowhere,
	.poll = timerfd_poll,
	.describe = timerfd_describe,
	.snapshot = timerfd_snapshot,
	.release = timerfd_release,
};
FILE_KIND(timerfd_ops);
