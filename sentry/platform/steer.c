/* On which CPU a guest wakes.
 *
 * A reply wakes the guest on the sentry's own CPU, which is the cheapest place: nothing has to
 * leave its idle state, and the caches are warm. It goes elsewhere only if that CPU is taken, by
 * a spinning sentry or by another guest. */
#include "platform/lanes.h"

#include <errno.h>
#include <string.h>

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
		      lanes.running - thread->running < lanes.cpu_count;

	/* One thread of several may be in a futex wait, so it turns away only the next. */
	if (!crowds)
		last_answered[cpu] = thread->tid;
	else if (other->process->references > 1)
		last_answered[cpu] = 0;
	return crowds;
}

void steer_reply(struct thread *thread, long result)
{
	int cpu = sched_getcpu();
	bool moves = cpu >= 0 && cpu < CPU_SETSIZE &&
		     (lanes.spinning ? thread->mailbox != NULL : would_crowd(thread, cpu));

	spin_listen(thread);
	if (!moves || !reply_elsewhere(thread, result, cpu))
		notify_reply(thread, result);
}
