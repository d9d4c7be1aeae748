/* A pairing heap. `prev` is a timer's left sibling, or its parent if it is the first child. */
#include "base/timer.h"

/* A timer that keeps arming itself in the past must not starve the rest of the loop. */
enum {
	FIRINGS_PER_TURN = 256
};

static struct timer *earliest;

static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct timer *parent = b->deadline < a->deadline ? b : a;
	struct timer *child = parent == a ? b : a;

	child->prev = parent;
	child->next = parent->child;
	if (child->next)
		child->next->prev = child;
	parent->child = child;
	return parent;
}

static struct timer *pop_sibling(struct timer **siblings)
{
	struct timer *timer = *siblings;

	if (timer) {
		*siblings = timer->next;
		timer->next = NULL;
		timer->prev = NULL;
	}
	return timer;
}

static struct timer *meld_siblings(struct timer *siblings)
{
	struct timer *pairs = NULL;
	struct timer *root = NULL;

	while (siblings) {
		struct timer *first = pop_sibling(&siblings);
		struct timer *pair = meld(first, pop_sibling(&siblings));

		pair->next = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(root, pop_sibling(&pairs));
	return root;
}

void timer_cancel(struct timer *timer)
{
	if (!timer->armed)
		return;

	if (timer == earliest)
		earliest = NULL;
	else if (timer->prev->child == timer)
		timer->prev->child = timer->next;
	else
		timer->prev->next = timer->next;
	if (timer->next)
		timer->next->prev = timer->prev;

	earliest = meld(earliest, meld_siblings(timer->child));
	*timer = (struct timer){ .deadline = timer->deadline, .fire = timer->fire };
}

void timer_arm(struct timer *timer, int64_t deadline, void (*fire)(struct timer *timer))
{
	timer_cancel(timer);
	*timer = (struct timer){ .deadline = deadline, .fire = fire };
	if (deadline == NO_DEADLINE)
		return;
	timer->armed = true;
	earliest = meld(earliest, timer);
}

int64_t timers_fire(void)
{
	int64_t now = earliest ? clock_now() : 0;

	for (int i = 0; i < FIRINGS_PER_TURN && earliest && earliest->deadline <= now; i++) {
		struct timer *timer = earliest;

		timer_cancel(timer);
		timer->fire(timer);
	}
	return earliest ? earliest->deadline : NO_DEADLINE;
}

void timers_reset(void)
{
	earliest = NULL;
}
