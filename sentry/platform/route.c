#include "platform/route.h"

#include "platform/filter.h"
#include "platform/lanes.h"

#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

bool route_may_go_direct(int number)
{
	return number == SYS_mmap || number == SYS_futex;
}

static bool goes_direct(int number)
{
	return !route_may_go_direct(number) && !lanes.trace_direct &&
	       guest_filter_is_direct(number);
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
	struct stub_tables filled = { .has_direct_lane = !lanes.trace_direct };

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
