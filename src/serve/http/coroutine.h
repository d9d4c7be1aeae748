/* A function that runs on a stack of its own, by turns with the thread that resumes it. The fibers
 * of lib/base share one loop in one thread; any number of threads may each have some of these. */
#pragma once

#include <stdbool.h>

struct coroutine;

/* It does not run until it is resumed. Returns NULL if there is no memory. */
struct coroutine *coroutine_new(void (*body)(void *argument), void *argument);

/* Runs it until it yields or returns. Gives false once it has returned. */
bool coroutine_resume(struct coroutine *coroutine);

/* From inside: gives the turn back. */
void coroutine_yield(struct coroutine *coroutine);

/* It must have returned, or never have run. */
void coroutine_free(struct coroutine *coroutine);
