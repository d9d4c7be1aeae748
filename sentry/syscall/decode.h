/* The audit record of a call, made from its row in the table.
 *
 * Pointers are shown as what they pointed to only where the row says so, and then from the very
 * copy that the handler used (kernel/uaccess.h). The data of reads and writes, and the environment
 * of a new program, are never shown. None of these suspends, and all do nothing without a log. */
#pragma once

#include "kernel/task.h"

/* Call it once task->call is set, before anything may refuse the call. Sets task->keep_copies. */
void decode_call_begin(struct task *task);

/* Call it once for each begin, while the task still has its process. `result` may be one of the
 * restart codes; if the task has been killed it counts for nothing. Drops the kept copies. */
void decode_call_end(struct task *task, long result);

/* Records the start of a program from outside, as an execve. `argv` ends in NULL. */
void decode_spawn(struct task *task, const char *path, char *const *argv, long result);
