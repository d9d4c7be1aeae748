/* Waiting for any of several descriptors: the core of poll() and select(). */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macro.h"

struct task;

struct poll_request {
	struct pollfd *fds; /* the sentry's copy */
	size_t count;
	bool only_asked; /* as select() does: POLLERR and POLLHUP count only if asked for */
	int64_t deadline; /* 0 does not wait */
};

/* Fills in every `revents`, and returns how many are not 0; or -ERESTARTNOHAND. */
SUSPENDS long poll_descriptors(struct task *task, const struct poll_request *request);
