/* Each fiber is one mapping: a guard, the stack, and `struct fiber` at the top. */
#include "base/fiber.h"

#include "base/clock.h"
#include "base/cpu.h"
#include "base/list.h"
#include "base/suspend.h"
#include "base/timer.h"

#include <sys/mman.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define ADDRESS_SANITIZER
#endif
#endif

#if defined(ADDRESS_SANITIZER) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(save, bottom, size) \
	((void)(save), (void)(bottom), (void)(size))
#define __sanitizer_finish_switch_fiber(save, bottom, size) \
	((void)(save), (void)(bottom), (void)(size))
#define __asan_unpoison_memory_region(bottom, size) ((void)(bottom), (void)(size))
#endif

#define GUARD_SIZE (64 * KIB)
#define MAPPING_SIZE (GUARD_SIZE + FIBER_STACK_SIZE)

/* How long a fiber works between two offers to give way, and how long it then stays away. */
#define SLICE (100 * NS_PER_US)
/* How long it goes on staying away after the last sign of others: more than a tick of the host. */
#define POLITENESS (10 * NS_PER_MS)

enum {
	SPARE_FIBERS = 8
};

struct fiber {
	_Alignas(64) void *stack_pointer;
	struct list link; /* in `ready`, `this_turn` or `spare` */
	struct timer timeout;
	void (*run)(void *argument);
	void *argument;
	void *local;
	bool finished;
};

static struct list ready = LIST_INIT(ready);
static struct list this_turn = LIST_INIT(this_turn); /* those that fibers_run() has yet to run */
static struct list spare = LIST_INIT(spare);
static size_t spare_count;
static struct fiber *current;
static int64_t slice_end; /* of `current`; 0 until it first offers to give way */
static const struct fiber *last_run; /* only compared */
static bool contended; /* more than one fiber has run since the last pause began */
static int64_t polite_until;
static struct {
	void *stack_pointer;
	const void *bottom;
	size_t size;
} loop_stack;

static char *stack_bottom(struct fiber *fiber)
{
	return (char *)(fiber + 1) - FIBER_STACK_SIZE;
}

void fiber_suspend(void)
{
	void *saved = NULL;

	suspension_check();
	__sanitizer_start_switch_fiber(current->finished ? NULL : &saved, loop_stack.bottom,
				       loop_stack.size);
	cpu_switch_stack(&current->stack_pointer, loop_stack.stack_pointer);
	__sanitizer_finish_switch_fiber(saved, &loop_stack.bottom, &loop_stack.size);
}

static void fiber_main(void)
{
	__sanitizer_finish_switch_fiber(NULL, &loop_stack.bottom, &loop_stack.size);
	current->run(current->argument);
	current->finished = true;
	fiber_suspend();
}

static struct fiber *fiber_new(void)
{
	struct fiber *fiber = list_first(&spare, struct fiber, link);

	if (fiber) {
		list_remove(&fiber->link);
		spare_count--;
		return fiber;
	}

	char *base = mmap(NULL, MAPPING_SIZE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
	if (base == MAP_FAILED)
		return NULL;
	if (mprotect(base + GUARD_SIZE, FIBER_STACK_SIZE, PROT_READ | PROT_WRITE) < 0) {
		munmap(base, MAPPING_SIZE);
		return NULL;
	}
	return (struct fiber *)(base + MAPPING_SIZE) - 1;
}

static void fiber_free(struct fiber *fiber)
{
	__asan_unpoison_memory_region(stack_bottom(fiber), FIBER_STACK_SIZE);
	list_remove(&fiber->link);
	if (spare_count == SPARE_FIBERS) {
		munmap(stack_bottom(fiber) - GUARD_SIZE, MAPPING_SIZE);
		return;
	}
	list_prepend(&spare, &fiber->link);
	spare_count++;
}

struct fiber *fiber_start(void (*run)(void *argument), void *argument)
{
	struct fiber *fiber = fiber_new();

	if (!fiber)
		return NULL;

	void *stack = cpu_prepare_stack(fiber, fiber_main);

	*fiber = (struct fiber){ .stack_pointer = stack, .run = run, .argument = argument };
	fiber_wake(fiber);
	return fiber;
}

struct fiber *fiber_current(void)
{
	return current;
}

void *fiber_local(void)
{
	return current ? current->local : NULL;
}

void fiber_set_local(void *value)
{
	current->local = value;
}

void fiber_wake(struct fiber *fiber)
{
	if (!list_is_linked(&fiber->link))
		list_append(&ready, &fiber->link);
}

static void wake_at_timeout(struct timer *timer)
{
	fiber_wake(container_of(timer, struct fiber, timeout));
}

bool fiber_suspend_until(int64_t deadline)
{
	timer_arm(&current->timeout, deadline, wake_at_timeout);
	fiber_suspend();

	bool in_time = deadline == NO_DEADLINE || current->timeout.armed;
	timer_cancel(&current->timeout);
	return in_time;
}

void fiber_yield(void)
{
	fiber_wake(current);
	fiber_suspend();
}

/* A yield alone would let a process make only one call for each slice. And a guest that has just
 * been answered may be waiting for this very CPU, unable to ask for more. So if any other fiber has
 * run or is about to, sleep. */
void fiber_give_way(void)
{
	might_suspend();

	int64_t now = clock_now();
	if (!slice_end)
		slice_end = now + SLICE;
	if (now < slice_end || !current)
		return;
	fiber_yield();
	if (contended || !list_is_empty(&this_turn))
		polite_until = now + POLITENESS;
	contended = false;
	if (now < polite_until)
		fiber_suspend_until(clock_now() + SLICE);
	slice_end = clock_now() + SLICE;
}

static void fiber_resume(struct fiber *fiber)
{
	void *saved = NULL;

	current = fiber;
	slice_end = 0;
	contended |= fiber != last_run;
	last_run = fiber;
	__sanitizer_start_switch_fiber(&saved, stack_bottom(fiber), FIBER_STACK_SIZE);
	cpu_switch_stack(&loop_stack.stack_pointer, fiber->stack_pointer);
	__sanitizer_finish_switch_fiber(saved, NULL, NULL);
	current = NULL;
	if (fiber->finished)
		fiber_free(fiber);
}

void fibers_run(void)
{
	struct fiber *fiber;

	list_splice(&this_turn, &ready);
	while ((fiber = list_first(&this_turn, struct fiber, link))) {
		list_remove(&fiber->link);
		fiber_resume(fiber);
	}
}

bool fibers_are_ready(void)
{
	return !list_is_empty(&ready);
}

bool fibers_take_turns(int64_t now)
{
	return now < polite_until;
}

void fibers_reset(void)
{
	list_init(&ready);
	list_init(&this_turn);
	current = NULL;
}
