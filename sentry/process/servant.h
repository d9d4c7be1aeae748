/* The sentry's side of protocol/servant.h. */
#pragma once

#include "kernel/task.h"

bool servant_is_named(char *const *argv);

/* For the fiber of a process that has no program: serves until its input ends, and then has it
 * exit. */
SUSPENDS void servant_run(struct task *task);
