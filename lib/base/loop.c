#include "base/loop.h"

#include "base/auto.h"
#include "base/fiber.h"
#include "base/timer.h"

#include <poll.h>

enum {
	EVENTS_PER_TURN = 64
};

static void wait_plainly(int64_t deadline);

static int epoll_fd = -1;
static bool stopping;
static void (*wait_for_events)(int64_t deadline) = wait_plainly;

/* The events being dispatched, which watch_remove() must be able to strike out. */
static struct epoll_event batch[EVENTS_PER_TURN];
static int batch_size;

static int watch_apply(struct watch *watch, int operation, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_ctl(epoll_fd, operation, watch->fd, &event) < 0)
		return -errno;
	watch->events = events;
	watch->active = true;
	return 0;
}

int watch_add(struct watch *watch, int fd, uint32_t events,
	      void (*ready)(struct watch *watch, uint32_t events))
{
	*watch = (struct watch){ .fd = fd, .ready = ready };
	return watch_apply(watch, EPOLL_CTL_ADD, events);
}

int watch_change(struct watch *watch, uint32_t events)
{
	if (events == watch->events && !(events & EPOLLONESHOT))
		return 0;
	return watch_apply(watch, EPOLL_CTL_MOD, events);
}

void watch_remove(struct watch *watch)
{
	if (!watch->active)
		return;
	watch_apply(watch, EPOLL_CTL_DEL, 0);
	watch->active = false;
	for (int i = 0; i < batch_size; i++)
		if (batch[i].data.ptr == watch)
			batch[i].data.ptr = NULL;
}

struct fiber_watch {
	struct watch watch;
	struct fiber *fiber;
};

static void wake_watcher(struct watch *watch, UNUSED uint32_t events)
{
	fiber_wake(container_of(watch, struct fiber_watch, watch)->fiber);
}

int loop_wait_fd(int fd, uint32_t events, int64_t deadline)
{
	struct fiber_watch waiting = { .fiber = fiber_current() };
	int result = watch_add(&waiting.watch, fd, events, wake_watcher);

	if (result < 0)
		return result;
	result = fiber_suspend_until(deadline) ? 0 : -ETIMEDOUT;
	watch_remove(&waiting.watch);
	return result;
}

int loop_init(void)
{
	/* A child may have closed the old descriptor and reused its number, so leave it be. */
	timers_reset();
	fibers_reset();
	batch_size = 0;
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return epoll_fd < 0 ? -errno : 0;
}

int loop_fd(void)
{
	return epoll_fd;
}

void loop_dispatch(void)
{
	batch_size = epoll_wait(epoll_fd, batch, EVENTS_PER_TURN, 0);
	for (int i = 0; i < batch_size; i++) {
		struct watch *watch = batch[i].data.ptr;

		if (watch)
			watch->ready(watch, batch[i].events);
	}
	batch_size = 0;
}

/* epoll_wait() alone would round the deadline to a millisecond. */
static void wait_plainly(int64_t deadline)
{
	struct pollfd epoll = { .fd = epoll_fd, .events = POLLIN };
	int64_t left = deadline - clock_now();
	struct timespec timeout = ns_to_timespec(left);

	if (left <= 0 || ppoll(&epoll, 1, deadline == NO_DEADLINE ? NULL : &timeout, NULL) > 0)
		loop_dispatch();
}

void loop_set_wait(void (*wait)(int64_t deadline))
{
	wait_for_events = wait;
}

void loop_run(void)
{
	for (stopping = false; !stopping;) {
		fibers_run();

		int64_t deadline = timers_fire();
		if (!stopping)
			wait_for_events(fibers_are_ready() ? 0 : deadline);
	}
}

void loop_stop(void)
{
	stopping = true;
}
