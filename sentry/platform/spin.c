/* How the loop waits: asleep in ppoll(), or spinning on the mailboxes of busy threads.
 *
 * Asleep, a call wakes the sentry on the caller's own CPU and the reply hands it back, so no
 * second CPU is needed. Spinning is several times faster, but only while the sentry has a CPU to
 * itself and calls keep coming. So the sentry listens to a thread only after a quick run of calls,
 * stops when they pause, and rests for longer and longer while spinning does not pay. */
#include "base/loop.h"
#include "platform/lanes.h"

#include <poll.h>

#define QUICK_GAP (30 * NS_PER_US) /* between two calls of a run */
#define PATIENCE (60 * NS_PER_US) /* how long to spin with no call */
#define POLL_INTERVAL (4 * NS_PER_US) /* how long the other lanes may wait */
#define SHORTEST_REST (100 * NS_PER_US)
#define LONGEST_REST (20 * NS_PER_MS)

enum {
	QUICK_RUN = 8,
	GUEST_SPINS = 1500,
	CALLS_THAT_PAY = 16, /* a stretch of spinning that caught fewer was a loss */
	RING_COST = 8, /* in calls caught */
};

static struct list listening = LIST_INIT(listening);
static bool allowed = true;
static unsigned run_length;
static int gain; /* of this stretch */
static int64_t last_call, last_poll, rest, rest_until;

void platform_allow_spinning(bool allow)
{
	allowed = allow;
}

/* A call that is posted just now is not lost: its thread rings when its spins run out. */
void spin_forget(struct thread *thread)
{
	list_remove(&thread->listen_link);
	atomic_store_explicit(&thread->mailbox->spins, 0, memory_order_relaxed);
}

static void stop_spinning(int64_t now)
{
	list_for_each_safe(struct thread, thread, &listening, listen_link) {
		spin_forget(thread);
		mailbox_take(thread);
	}
	rest = gain >= CALLS_THAT_PAY ? 0 : MIN(MAX(2 * rest, SHORTEST_REST), LONGEST_REST);
	rest_until = now + rest;
	run_length = 0;
	notify_set_synchronous(true);
}

void spin_note_ring(struct thread *thread)
{
	if (list_is_linked(&thread->listen_link))
		gain -= RING_COST;
	if (!allowed || lanes.cpus < 2)
		return;

	int64_t now = clock_now();
	run_length = now - last_call < QUICK_GAP ? run_length + 1 : 0;
	last_call = now;
	if (run_length < QUICK_RUN || now < rest_until || list_is_linked(&thread->listen_link))
		return;

	if (list_is_empty(&listening))
		gain = 0;
	list_append(&listening, &thread->listen_link);
	atomic_store_explicit(&thread->mailbox->spins, GUEST_SPINS, memory_order_relaxed);
	notify_set_synchronous(false); /* so that the guest wakes on another CPU */
}

static bool poll_lanes(int64_t timeout)
{
	struct pollfd sources[] = {
		{ .fd = lanes.listener, .events = POLLIN },
		{ .fd = lanes.child_signals, .events = POLLIN },
		{ .fd = loop_fd(), .events = POLLIN },
	};
	struct timespec limit = ns_to_timespec(timeout);

	if (ppoll(sources, ARRAY_SIZE(sources), timeout == NO_DEADLINE ? NULL : &limit, NULL) <= 0)
		return false;
	if (sources[0].revents & POLLIN)
		notify_receive();
	else if (sources[0].revents & POLLHUP)
		lanes.listener = -1; /* Not even the zygote is left. */
	if (sources[1].revents)
		trace_collect();
	if (sources[2].revents)
		loop_dispatch();
	return true;
}

static bool poll_mailboxes(void)
{
	bool caught = false;

	list_for_each(struct thread, thread, &listening, listen_link) {
		if (mailbox_take(thread)) {
			gain = MIN(gain + 1, 4 * CALLS_THAT_PAY);
			caught = true;
		}
	}
	return caught;
}

/* A call that is still unanswered when no fiber can run has gone to sleep, and so should its
 * thread. */
static void defer_sleepers(void)
{
	list_for_each_safe(struct thread, thread, &listening, listen_link) {
		if (!thread->in_call || thread->scripting)
			continue;
		spin_forget(thread);
		atomic_store_explicit(&thread->mailbox->state, MAILBOX_DEFERRED,
				      memory_order_release);
	}
}

/* Returns false when it is time to stop. */
static bool spin(int64_t deadline)
{
	if (!fibers_are_ready())
		defer_sleepers();
	for (;;) {
		int64_t now = clock_now();
		bool busy = false;

		if (list_is_empty(&listening) || gain < -CALLS_THAT_PAY ||
		    now - last_call > PATIENCE) {
			stop_spinning(now);
			return fibers_are_ready();
		}
		if (poll_mailboxes()) {
			last_call = now;
			busy = true;
		}
		/* The best time is just after an answer, while the guest is at work. */
		if (now - last_poll > (busy ? 8 * POLL_INTERVAL : POLL_INTERVAL)) {
			last_poll = now;
			busy |= poll_lanes(0);
		}
		if (busy || now >= deadline)
			return true;
		__builtin_ia32_pause();
	}
}

void spin_wait(int64_t deadline)
{
	if (!list_is_empty(&listening) && spin(deadline))
		return;
	notify_set_synchronous(lanes.notify);
	poll_lanes(deadline == NO_DEADLINE ? deadline : MAX(deadline - clock_now(), 0));
}
