/* The sentry's own seccomp filter: the calls of hostcalls.def, and no other. */
#pragma once

#include "platform/filter_rule.h"

extern const struct filter_table sentry_allowed_calls, sentry_refused_calls;

/* Compiled from those. */
extern const struct sock_fprog sentry_filter;
