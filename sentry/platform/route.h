/* How each call reaches the sentry. The build works this out from the rows of the table of calls
 * (syscall/table.h), so that this layer need not know that table. */
#pragma once

#include "platform/stub.h"

/* In the order in which their sites are patched. */
enum carriage {
	CARRY_NEVER,
	CARRY_OFTEN,
	CARRY_AT_TIMES,
};

struct route {
	bool notified;
	uint8_t carriage;
	struct stub_buffers buffers;
};

extern const struct route routes[STUB_CALLS_MAX];

/* Lower for a commoner call, or -1 for one that this sandbox's stub does not carry. */
int route_rank(int number);

/* Whether its arguments decide between the direct lane and the sentry, as the stub then does. */
bool route_may_go_direct(int number);

/* Fills in the tables at `stub_tables`, in a copy of the stub. */
void route_fill_stub(unsigned char *tables);

/* Whether some form of this call can run on the host, were guest and sentry to work together. */
bool route_reaches_host(int number);
