/* Exit statuses, as a shell gives them. */
#pragma once

#include "base/clock.h"

#include <sys/wait.h>

/* How long guests have to end by themselves once the sandbox has had SIGTERM. */
#define GUESTS_GRACE NS_PER_SECOND

enum {
	STATUS_DEADLINE = 124,
	STATUS_OWN_FAILURE = 125,
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNAL_BASE = 128,
	STATUS_KILLED = STATUS_SIGNAL_BASE + SIGKILL,
	STATUS_MAX = 255,
};

static inline int status_from_wait(int status)
{
	return WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}
