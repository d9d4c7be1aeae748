/* The first wall: the seccomp filter of every guest. */
#pragma once

#include "base/buffer.h"

#include <sched.h>
#include <signal.h>

/* The only shapes of clone() that the host is asked for. The sentry is every guest's parent. */
#define HOST_CLONE_FORK (CLONE_PARENT | SIGCHLD)
#define HOST_CLONE_VFORK (HOST_CLONE_FORK | CLONE_VM)
#define HOST_CLONE_THREAD (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)

struct guest_filter_options {
	bool notify;
	bool direct;
};

/* Appends the BPF program. Returns 0 or a negative errno. */
int guest_filter_build(const struct guest_filter_options *options, struct buffer *program);

/* Whether some form of this call takes the direct lane. */
bool guest_filter_is_direct(int number);

/* Whether some form of this call can run on the host, were guest and sentry to work together. */
bool guest_filter_reaches_host(int number);
