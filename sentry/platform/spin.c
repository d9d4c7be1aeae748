/* How the loop waits: asleep in ppoll(), or spinning on the mailboxes of busy threads.
 *
 * Asleep, a call wakes the sentry on the caller's own CPU and the reply hands it back, so no
 * second CPU is needed. While it is up it looks into the mailboxes too. So of two busy guests, one
 * rings and the other, on its own CPU, need only spin until then: neither CPU goes idle.
 *
 * Spinning is several times faster, but takes a CPU for itself. So it has a budget, which calls
 * fill and waiting drains. The time to serve a call is spent either way. A call buys little time
 * when guests could use that CPU, and more when they could not. If a stretch of spinning catches
 * few calls before its budget or its CPU is gone, the sentry rests before it tries again, for
 * longer each time. */
#include "base/loop.h"
#include "platform/lanes.h"

#include <poll.h>

/* Of a call: two switches, and the caches that they spoil. */
#define CROWDED_WORTH (25 * NS_PER_US)
#define SPARE_WORTH (60 * NS_PER_US)
#define NOTIFY_COST (8 * NS_PER_US) /* what a call takes longer while the sentry sleeps */
/* How long the other lanes may wait: longer, while they have nothing and mailboxes have. */
#define SHORTEST_POLL_INTERVAL (3 * NS_PER_US)
#define IDLE_POLL_INTERVAL (12 * NS_PER_US) /* while mailboxes have nothing either */
#define LONGEST_POLL_INTERVAL (48 * NS_PER_US)
#define YIELD_INTERVAL (20 * NS_PER_US)
#define LOST_CPU (200 * NS_PER_US) /* a pause this long was not of our making */
#define SHORTEST_REST (200 * NS_PER_US)
#define LONGEST_REST (25 * NS_PER_MS)

enum {
	BUDGET_IN_CALLS = 8,
	CALLS_THAT_PAY = 12, /* for moving a guest to another CPU */
	LISTENING_MAX = 16,
	/* How long a guest waits before it rings, in pause instructions. */
	SPINS_WITH_SPARE_CPU = 10000,
	SPINS_WHILE_AWAKE = 2000,
	SPINS_WHILE_ASLEEP = 1200,
};

static struct list listening = LIST_INIT(listening);
static unsigned listening_count;
static bool allowed = true;
static unsigned caught; /* in this stretch */
static int64_t budget, last_poll, poll_interval, rest, rest_until;

void platform_allow_spinning(bool allow)
{
	allowed = allow;
}

/* Threads that wait on a private futex count too, since the sentry cannot tell. `besides` is one
 * that is about to run. */
static int64_t call_worth(unsigned besides)
{
	return lanes.running + besides < lanes.cpu_count ? SPARE_WORTH : CROWDED_WORTH;
}

/* Returns whether the budget is full. */
static bool fill_budget(int64_t worth)
{
	int64_t most = BUDGET_IN_CALLS * worth;

	budget = MIN(MAX(budget, 0) + worth, most);
	return budget == most;
}

/* The guest keeps reading these words, so a needless store would cost it a cache miss. */
static void tell(struct thread *thread, unsigned spins, int cpu)
{
	if (thread->told_spins == spins && thread->told_cpu == cpu)
		return;
	thread->told_spins = spins;
	thread->told_cpu = cpu;
	atomic_store_explicit(&thread->mailbox->spins, spins, memory_order_relaxed);
	atomic_store_explicit(&thread->mailbox->sentry_cpu, cpu, memory_order_relaxed);
}

static void tell_all(unsigned spins)
{
	int cpu = sched_getcpu();

	list_for_each(struct thread, thread, &listening, listen_link)
		tell(thread, spins, cpu);
}

/* A call that is posted just now is not lost: its thread rings when its spins run out. */
void spin_forget(struct thread *thread)
{
	listening_count -= list_is_linked(&thread->listen_link);
	list_remove(&thread->listen_link);
	tell(thread, 0, 0);
}

void spin_listen(struct thread *thread)
{
	if (!thread->mailbox || !allowed || lanes.cpu_count < 2)
		return;
	listening_count += !list_is_linked(&thread->listen_link);
	list_remove(&thread->listen_link);
	list_append(&listening, &thread->listen_link);
	if (listening_count > LISTENING_MAX)
		spin_forget(list_first(&listening, struct thread, listen_link));
	tell(thread, SPINS_WHILE_AWAKE, sched_getcpu());
}

static void stop_spinning(int64_t now)
{
	if (caught < CALLS_THAT_PAY) {
		rest = MIN(MAX(2 * rest, SHORTEST_REST), LONGEST_REST);
		rest_until = now + rest;
	} else {
		rest /= 4;
	}
	budget = 0;
	lanes.spinning = false;
	notify_set_synchronous(true);
}

void spin_note_ring(void)
{
	if (lanes.spinning || !allowed || lanes.cpu_count < 2)
		return;

	int64_t now = clock_now();
	if (!fill_budget(call_worth(1) + NOTIFY_COST) || now < rest_until || fibers_take_turns(now))
		return;
	lanes.spinning = true;
	caught = 0;
	notify_set_synchronous(false);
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
	/* Of calls that are found together, the one in the slower lane was likely made first. */
	if (sources[1].revents)
		trace_collect();
	if (sources[0].revents & POLLIN)
		notify_receive();
	else if (sources[0].revents & POLLHUP)
		lanes.listener = -1; /* Not even the zygote is left. */
	if (sources[2].revents)
		loop_dispatch();
	return true;
}

static struct thread *earliest_due(void)
{
	struct thread *earliest = NULL;

	list_for_each(struct thread, thread, &listening, listen_link)
		if (mailbox_is_due(thread) &&
		    (!earliest || thread->mailbox->posted_at < earliest->mailbox->posted_at))
			earliest = thread;
	return earliest;
}

/* Threads race, to use and to close a descriptor say, and expect the first to win. */
unsigned spin_take_posted(void)
{
	unsigned taken = 0;

	for (struct thread *thread; (thread = earliest_due()) && mailbox_take(thread);)
		taken++;
	return taken;
}

/* A call that is still unanswered when no fiber can run has gone to sleep, and so should its
 * thread. */
static void forget_sleepers(void)
{
	if (fibers_are_ready())
		return;
	list_for_each_safe(struct thread, thread, &listening, listen_link)
		if (thread->in_call && !thread->scripting) {
			spin_forget(thread);
			poll_interval = SHORTEST_POLL_INTERVAL; /* for its ring */
		}
}

static bool glance_at_lanes(int64_t now)
{
	bool busy = poll_lanes(0);

	last_poll = now;
	poll_interval = busy ? SHORTEST_POLL_INTERVAL
			     : MIN(poll_interval + SHORTEST_POLL_INTERVAL, LONGEST_POLL_INTERVAL);
	return busy;
}

/* The host may only have had an errand to run. A stretch that has paid goes on, but must pay again.
 */
static bool survive_lost_cpu(void)
{
	if (caught < CALLS_THAT_PAY)
		return false;
	caught = 0;
	rest /= 4;
	return true;
}

/* Returns false when it is time to stop. */
static bool spin(int64_t deadline)
{
	int64_t now = clock_now();
	int64_t next_yield = now + YIELD_INTERVAL;
	/* The best time to look elsewhere is now, while the guest just answered is at work. */
	int64_t next_poll = MIN(last_poll + poll_interval, now + SHORTEST_POLL_INTERVAL);

	/* Long work relies on sleeping between its turns, to let a guest on this CPU run. */
	if (fibers_take_turns(now))
		return false;
	tell_all(lanes.running < lanes.cpu_count ? SPINS_WITH_SPARE_CPU : SPINS_WHILE_AWAKE);
	for (int64_t before = now;; before = now, now = clock_now()) {
		bool busy = false;

		if (now - before <= LOST_CPU)
			budget -= now - before;
		else if (!survive_lost_cpu())
			return false;
		if (now >= next_poll) {
			busy = glance_at_lanes(now);
			next_poll = now + MIN(poll_interval, IDLE_POLL_INTERVAL);
		}

		unsigned taken = spin_take_posted();
		if (taken) {
			fill_budget(call_worth(taken));
			caught = MIN(caught + taken, CALLS_THAT_PAY);
		}
		if (taken || busy || now >= deadline)
			return budget > 0;
		if (budget <= 0)
			return false;
		if (now >= next_yield) {
			sched_yield();
			next_yield = now + YIELD_INTERVAL;
		}
	}
}

static void nap(int64_t deadline)
{
	if (earliest_due())
		deadline = 0;
	else
		tell_all(SPINS_WHILE_ASLEEP);

	int64_t start = clock_now();
	poll_lanes(deadline == NO_DEADLINE ? deadline : MAX(deadline - start, 0));
	budget -= clock_now() - start;
	tell_all(SPINS_WHILE_AWAKE);
	spin_take_posted();
}

void spin_wait(int64_t deadline)
{
	forget_sleepers();
	if (!lanes.spinning)
		nap(deadline);
	else if (!spin(deadline))
		stop_spinning(clock_now());
}
