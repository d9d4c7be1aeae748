/* Installing seccomp filters, and acting on their verdicts. */
#pragma once

#include "kernel/seccomp.h"
#include "kernel/task.h"

/* Stacks a program on the task's filters, with no check of privilege. Closes the direct lane if
 * the filter has an opinion about a call in it. Returns 0, -EINVAL or -ENOMEM. */
int filter_install(struct task *task, const struct sock_filter *code, size_t length);

/* Closes that lane for filters that the task has got by other means. */
void filter_watch(struct task *task);

/* seccomp(2), which prctl(PR_SET_SECCOMP) shares. */
long filter_set_strict(struct task *task);
long filter_set_program(struct task *task, unsigned flags, uaddr_t program);

/* Judges task->call, for a task that has a filter. If it returns false, the call must not run and
 * *result is its result; the task may have been sent a signal, or killed. May suspend, and
 * a tracer may change task->call. */
SUSPENDS bool filter_admit(struct task *task, long *result);
