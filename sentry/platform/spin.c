/* How the loop waits: asleep in ppoll(), or spinning on the mailboxes of busy threads.
 *
 * Asleep, a call wakes the sentry on the caller's own CPU and the reply hands it back, so no
 * second CPU is needed. Spinning is several times faster, but takes a CPU for itself. So it has a
 * budget, which calls fill and time drains. A call buys little time when guests could use that
 * CPU, and more when they could not. If the host takes the CPU away, or a stretch of spinning
 * catches few calls, the sentry rests for longer each time before it tries again. */
#include "base/loop.h"
#include "platform/lanes.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#define CROWDED_WORTH (8 * NS_PER_US) /* of a call */
#define SPARE_WORTH (60 * NS_PER_US)
#define NOTIFY_COST (4 * NS_PER_US) /* what a call takes longer while the sentry sleeps */
#define POLL_INTERVAL (4 * NS_PER_US) /* how long the other lanes may wait */
#define YIELD_INTERVAL (20 * NS_PER_US)
#define LOST_CPU (200 * NS_PER_US) /* a pause this long was not of our making */
#define SHORTEST_REST (200 * NS_PER_US)
#define LONGEST_REST (100 * NS_PER_MS)

enum {
	BUDGET_IN_CALLS = 16,
	CALLS_THAT_PAY = 48, /* for moving a guest to another CPU */
	GUEST_SPINS = 2000,
};

static struct list listening = LIST_INIT(listening);
static bool allowed = true;
static bool spinning;
static unsigned caught; /* in this stretch */
static int64_t budget_end, last_poll, rest, rest_until;

void platform_allow_spinning(bool allow)
{
	allowed = allow;
}

/* Threads that wait on a private futex count too, since the sentry cannot tell. `besides` is one
 * that is about to run. */
static int64_t call_worth(unsigned besides)
{
	return lanes.running + besides < (unsigned)CPU_COUNT(&lanes.cpus) ? SPARE_WORTH
									  : CROWDED_WORTH;
}

/* Returns whether the budget is full. */
static bool fill_budget(int64_t now, int64_t worth)
{
	int64_t most = now + BUDGET_IN_CALLS * worth;

	budget_end = MIN(MAX(budget_end, now) + worth, most);
	return budget_end == most;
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
	rest = caught >= CALLS_THAT_PAY ? rest / 2
					: MIN(MAX(2 * rest, SHORTEST_REST), LONGEST_REST);
	rest_until = now + rest;
	budget_end = now;
	spinning = false;
	notify_set_synchronous(true);
}

void spin_note_ring(void)
{
	if (spinning || !allowed || CPU_COUNT(&lanes.cpus) < 2)
		return;

	int64_t now = clock_now();
	if (!fill_budget(now, call_worth(1) + NOTIFY_COST) || now < rest_until)
		return;
	spinning = true;
	caught = 0;
	notify_set_synchronous(false);
}

int thread_set_cpus(struct thread *thread, const void *mask, size_t size)
{
	if (sched_setaffinity(thread_host_tid(thread), size, mask) < 0)
		return -errno;
	CPU_ZERO(&thread->cpus);
	memcpy(&thread->cpus, mask, MIN(size, sizeof(thread->cpus)));
	return 0;
}

/* The host chooses a CPU when the thread wakes, and then leaves it there. */
static bool reply_elsewhere(struct thread *thread, long result, int cpu)
{
	cpu_set_t others = thread->cpus;

	CPU_CLR(cpu, &others);
	if (!CPU_COUNT(&others))
		return false;
	if (spinning && !list_is_linked(&thread->listen_link)) {
		list_append(&listening, &thread->listen_link);
		atomic_store_explicit(&thread->mailbox->spins, GUEST_SPINS, memory_order_relaxed);
	}
	sched_setaffinity(thread->tid, sizeof(others), &others);
	notify_reply(thread, result);
	sched_setaffinity(thread->tid, sizeof(thread->cpus), &thread->cpus);
	return true;
}

/* Replies keep guests on the sentry's CPU, where the host's balancer seldom finds them waiting. So
 * two busy processes would share one CPU for good, while another idles. */
static bool would_crowd(const struct thread *thread, int cpu)
{
	static pid_t last_answered[CPU_SETSIZE];
	pid_t tid = last_answered[cpu];
	const struct thread *other = tid == thread->tid ? NULL : thread_find(tid);
	bool crowds = other && other->running && other->process != thread->process &&
		      lanes.running < (unsigned)CPU_COUNT(&lanes.cpus);

	last_answered[cpu] = crowds ? 0 : thread->tid;
	return crowds;
}

void spin_reply(struct thread *thread, long result)
{
	int cpu = sched_getcpu();
	bool moves = cpu >= 0 && cpu < CPU_SETSIZE &&
		     (spinning ? thread->mailbox != NULL : would_crowd(thread, cpu));

	if (!moves || !reply_elsewhere(thread, result, cpu))
		notify_reply(thread, result);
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

static bool poll_mailboxes(int64_t now)
{
	unsigned before = caught;

	list_for_each(struct thread, thread, &listening, listen_link)
		caught += mailbox_take(thread);
	if (caught == before)
		return false;
	fill_budget(now, call_worth(caught - before));
	caught = MIN(caught, CALLS_THAT_PAY);
	return true;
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
	int64_t now = clock_now();
	int64_t next_yield = now + YIELD_INTERVAL;

	if (!fibers_are_ready())
		defer_sleepers();
	/* The best time to look elsewhere is now, just after an answer, while the guest is at work.
	 */
	for (int64_t before = now; now - before < LOST_CPU; before = now, now = clock_now()) {
		bool busy = false;

		if (now - last_poll > POLL_INTERVAL) {
			busy = poll_lanes(0);
			last_poll = now;
		}
		if (poll_mailboxes(now) || busy || now >= deadline)
			return now < budget_end;
		if (now >= budget_end)
			return false;
		if (now >= next_yield) {
			sched_yield();
			next_yield = now + YIELD_INTERVAL;
		}
	}
	return false;
}

void spin_wait(int64_t deadline)
{
	if (!spinning)
		poll_lanes(deadline == NO_DEADLINE ? deadline : MAX(deadline - clock_now(), 0));
	else if (!spin(deadline))
		stop_spinning(clock_now());
}
