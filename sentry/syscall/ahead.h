/* Answering ahead: after a call that opens or reads a file, or writes to a socket, a window
 * (vfs/window.h) gives the stub what the next few calls are likely to ask. */
#pragma once

#include "kernel/task.h"

/* Around each call that is served. */
void ahead_call_begins(struct task *task);
SUSPENDS void ahead_call_ends(struct task *task, long result);
