/* Moving data between a uio and a regular host file. Both return the count moved. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macro.h"

struct uio;

/* Says that a write goes to the end of the file, wherever that is by then. */
#define TRANSFER_APPEND (-1)

struct transfer {
	int fd;
	int64_t pos;
	int64_t likely_size; /* of the file: a read that ends there need not ask again */

	/* If set, a read of what is not in the host's memory goes to a worker, and suspends. It is
	 * cleared if the host cannot tell. */
	bool *may_wait;
};

SUSPENDS long transfer_read(const struct transfer *transfer, struct uio *dst);

/* For a file that is in the host's memory. */
long transfer_read_now(int fd, int64_t pos, struct uio *dst);

long transfer_write(const struct transfer *transfer, struct uio *src);
