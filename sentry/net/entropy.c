#include "net/entropy.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/macro.h"

/* The host fills a request of up to 256 bytes at once, and whole. */
static uint32_t pool[256 / sizeof(uint32_t)];
static size_t left;

uint32_t entropy_u32(void)
{
	if (left == 0) {
		if (getrandom(pool, sizeof(pool), 0) != sizeof(pool))
			abort();
		left = ARRAY_SIZE(pool);
	}
	return pool[--left];
}
