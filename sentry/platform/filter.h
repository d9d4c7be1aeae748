/* The first wall: the seccomp filter of every guest. */
#pragma once

#include "platform/filter_rule.h"

#include <sched.h>
#include <signal.h>

/* The only shapes of clone() that the host is asked for. The sentry is every guest's parent. */
#define HOST_CLONE_FORK (CLONE_PARENT | SIGCHLD)
#define HOST_CLONE_VFORK (HOST_CLONE_FORK | CLONE_VM)
#define HOST_CLONE_THREAD (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)

extern const struct filter_table guest_direct_calls, guest_discard_calls, guest_remap_calls,
	guest_stub_calls, guest_loan_calls;

enum guest_filter_option {
	FILTER_NOTIFY = 1 << 0,
	FILTER_DIRECT = 1 << 1,
	FILTER_RESTORED = 1 << 2,
	FILTER_VARIANTS = 1 << 3,
};

/* Compiled from those, for each set of options. */
extern const struct sock_fprog guest_filters[FILTER_VARIANTS];

/* Whether some form of this call takes the direct lane. */
bool guest_filter_is_direct(int number);
