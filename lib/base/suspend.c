#include "base/suspend.h"

#include "base/fiber.h"

#include <stdio.h>

#ifdef CHECK_SUSPENSION

#define YIELD_ONE_IN 3

unsigned no_suspend_depth;

static bool yields;
static unsigned chance;

__attribute__((constructor)) static void read_seed(void)
{
	const char *seed = getenv("PICKET_YIELD_SEED");

	yields = seed != NULL;
	chance = seed ? strtoul(seed, NULL, DECIMAL) : 0;
}

void suspension_check(void)
{
	if (no_suspend_depth == 0)
		return;
	fputs("picket: a suspension where none was promised\n", stderr);
	abort();
}

/* Set-up code and unit tests call such functions outside any fiber, where nothing else could run.
 */
void might_suspend(void)
{
	suspension_check();
	if (yields && fiber_current() && rand_r(&chance) % YIELD_ONE_IN == 0)
		fiber_yield();
}

#endif
