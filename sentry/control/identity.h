/* Who a run's process is: its credentials, its resource limits and its home. */
#pragma once

#include "protocol/spec.h"

struct task;

/* Returns NULL if memory is short, or there are too many groups. */
struct cred *identity_cred(const struct process_spec *spec);

void identity_apply_limits(struct task *task, const struct process_numbers *numbers);

/* Adds `more`, which prevails, and as runc does a HOME from the container's /etc/passwd if there is
 * none. Returns 0 or -ENOMEM. */
SUSPENDS int identity_complete_environment(struct task *task, struct strv *environment,
					   const struct strv *more);
