#pragma once

#include "kernel/uio.h"

/* Has the caller's own process fault in the next `size` bytes of a uio that is about to be filled,
 * where its container has a memory limit. Were the sentry to fault at that limit, every call would
 * wait until the victim's memory had been taken from it. May suspend, so call it before looking at
 * the data. Failures show when the copy is made. */
SUSPENDS void uio_prefault(const struct uio *uio, size_t size);
