/* The sentry's own seccomp filter: the calls of hostcalls.def, and no other. */
#pragma once

#include "platform/filter_rule.h"

/* The first number that Linux 5.15, the oldest host, does not have. A library that tries such a
 * call must be ready for ENOSYS, so that is the answer, whatever the host. */
#define SENTRY_NEWER_CALLS 449
#define SENTRY_NEWER_CALLS_END 1024

extern const struct filter_table sentry_allowed_calls, sentry_refused_calls;

/* Compiled from those. */
extern const struct sock_fprog sentry_filter;
