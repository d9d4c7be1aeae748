#pragma once

#include "kernel/task.h"

/* Serves task->call, and returns its result. */
SUSPENDS long dispatch_call(struct task *task);
