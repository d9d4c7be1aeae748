#include "platform/route.h"

#include "platform/filter.h"
#include "platform/lanes.h"

#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

/* Only the stub can tell whether an mmap() is for the direct lane. */
static bool goes_direct(int number)
{
	return number != SYS_mmap && !lanes.trace_direct && guest_filter_is_direct(number);
}

static struct route route_of(int number)
{
	return number >= 0 && number < STUB_CALLS_MAX ? routes[number] : (struct route){ 0 };
}

int route_rank(int number)
{
	enum carriage carriage = route_of(number).carriage;

	return carriage == CARRY_NEVER || goes_direct(number) ? -1 : (int)carriage;
}

void route_fill_stub(unsigned char *tables)
{
	struct stub_tables filled = { 0 };

	for (int number = 0; number < STUB_CALLS_MAX; number++) {
		if (route_rank(number) >= 0)
			filled.carried[number / CHAR_BIT] |= 1U << number % CHAR_BIT;
		filled.buffers[number] = routes[number].buffers;
	}
	memcpy(tables, &filled, sizeof(filled));
}

bool route_reaches_host(int number)
{
	return guest_filter_is_direct(number) || filter_table_has(&guest_stub_calls, number) ||
	       filter_table_has(&guest_loan_calls, number) || route_of(number).notified;
}
