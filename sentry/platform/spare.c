/* Spare threads. A host thread whose guest thread has exited stays in its stop for a moment, and
 * becomes the next thread that its process starts. That saves the host's clone and exit, and three
 * stops. Guests see only the sentry's ids, so they cannot tell.
 *
 * A spare is abandoned, so it is freed if its process dies or execs. */
#include "platform/lanes.h"

#include <sched.h>

#define SPARE_LIFE (20 * NS_PER_MS)

enum {
	SPARES_MAX = 16
};

static struct list spares = LIST_INIT(spares); /* the latest first */

static void expire(struct timer *timer)
{
	thread_dismiss(container_of(timer, struct thread, exit_deadline));
}

bool spare_keep(struct thread *thread)
{
	size_t count = 0;

	list_for_each(struct thread, spare, &spares, trace_link)
		count++;
	if (count == SPARES_MAX || thread->is_rescheduled || thread->has_signal ||
	    thread->process->killed)
		return false;
	list_remove(&thread->trace_link);
	list_prepend(&spares, &thread->trace_link);
	timer_arm(&thread->exit_deadline, clock_now() + SPARE_LIFE, expire);
	return true;
}

static void revive(struct thread *spare, struct thread *parent)
{
	char xstate[XSTATE_MAX];

	list_remove(&spare->trace_link);
	timer_cancel(&spare->exit_deadline);
	spare->abandoned = false;
	spare->in_call = false;
	spare->interrupt_wanted = false;
	spare->stepping = false;
	if (!CPU_EQUAL(&spare->cpus, &parent->cpus))
		thread_set_cpus(spare, &parent->cpus, sizeof(parent->cpus));
	if (thread_get_xstate(parent, xstate) == 0)
		thread_set_xstate(spare, xstate);
}

struct thread *spare_take(struct thread *parent)
{
	thread_regs(parent);
	if (parent->is_rescheduled || parent->dead)
		return NULL;
	list_for_each(struct thread, spare, &spares, trace_link) {
		if (spare->process == parent->process) {
			revive(spare, parent);
			return spare;
		}
	}
	return NULL;
}

void spares_dismiss(void)
{
	list_for_each_safe(struct thread, spare, &spares, trace_link)
		thread_dismiss(spare);
}
