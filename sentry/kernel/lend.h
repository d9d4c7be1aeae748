/* Lending a task's ids, signal mask and signal actions to its stub, which then answers the calls
 * that ask for them (platform/answers.h). Nothing here suspends. */
#pragma once

#include "kernel/task.h"

/* The place for loans, or NULL if the sentry must see all the calls that they would answer. */
struct answers *lend_place(struct task *task);

/* Before the task runs guest code, and after. */
void lend_to_guest(struct task *task);
void lend_recall(struct task *task);

/* Stops all the stub's answers at once, for a task whose filter has changed under it. */
void lend_forbid(struct task *task);

/* Until the task next comes to the sentry, or an action changes. */
void lend_actions(struct task *task);
void lend_recall_actions(struct signal_actions *actions);

/* The signal mask of any task. One that is running cannot change it unseen after this. */
uint64_t task_blocked_signals(struct task *task);

/* The same, only to show it. */
uint64_t task_peek_blocked_signals(const struct task *task);
