/* The sentry's own seccomp filter: the calls of hostcalls.def, and no other. */
#pragma once

#include "base/buffer.h"

/* Appends the filter as classic BPF. Returns 0 or a negative errno. */
int sentry_filter_build(struct buffer *program);

/* Whether the filter lets some form of this call run. */
bool sentry_filter_reaches_host(int number);
