#include "serve/http/coroutine.h"

#include "base/macro.h"

#include <sanitizer/common_interface_defs.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

/* Only the pages that are touched take memory, and only until the request ends. */
#define STACK_SIZE (2 * MIB)

struct coroutine {
	ucontext_t inside, outside;
	void (*body)(void *argument);
	void *argument;
	char *stack;
	bool has_returned;
	/* For AddressSanitizer, which must be told of each change of stack. */
	const void *outer_stack;
	size_t outer_size;
};

/* makecontext() can pass no pointer. */
static _Thread_local struct coroutine *entered;

static void note_leaving(void **saved, const void *stack, size_t size)
{
	if (__sanitizer_start_switch_fiber)
		__sanitizer_start_switch_fiber(saved, stack, size);
}

static void note_arrival(void *saved, const void **old_stack, size_t *old_size)
{
	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(saved, old_stack, old_size);
}

static void coroutine_main(void)
{
	struct coroutine *coroutine = entered;

	note_arrival(NULL, &coroutine->outer_stack, &coroutine->outer_size);
	coroutine->body(coroutine->argument);
	coroutine->has_returned = true;
	note_leaving(NULL, coroutine->outer_stack, coroutine->outer_size);
}

static int context_prepare(struct coroutine *coroutine)
{
	if (mprotect(coroutine->stack, PAGE_SIZE, PROT_NONE) < 0 ||
	    getcontext(&coroutine->inside) < 0)
		return -1;
	coroutine->inside.uc_stack = (stack_t){ .ss_sp = coroutine->stack, .ss_size = STACK_SIZE };
	coroutine->inside.uc_link = &coroutine->outside;
	makecontext(&coroutine->inside, coroutine_main, 0);
	return 0;
}

struct coroutine *coroutine_new(void (*body)(void *argument), void *argument)
{
	struct coroutine *coroutine = calloc(1, sizeof(*coroutine));

	if (!coroutine)
		return NULL;
	coroutine->body = body;
	coroutine->argument = argument;
	coroutine->stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	if (coroutine->stack != MAP_FAILED && context_prepare(coroutine) == 0)
		return coroutine;
	coroutine_free(coroutine);
	return NULL;
}

bool coroutine_resume(struct coroutine *coroutine)
{
	void *saved = NULL;

	if (coroutine->has_returned)
		return false;
	entered = coroutine;
	note_leaving(&saved, coroutine->stack, STACK_SIZE);
	swapcontext(&coroutine->outside, &coroutine->inside);
	note_arrival(saved, NULL, NULL);
	return !coroutine->has_returned;
}

void coroutine_yield(struct coroutine *coroutine)
{
	void *saved = NULL;

	note_leaving(&saved, coroutine->outer_stack, coroutine->outer_size);
	swapcontext(&coroutine->inside, &coroutine->outside);
	note_arrival(saved, &coroutine->outer_stack, &coroutine->outer_size);
}

void coroutine_free(struct coroutine *coroutine)
{
	if (coroutine && coroutine->stack != MAP_FAILED)
		munmap(coroutine->stack, STACK_SIZE);
	free(coroutine);
}
