/* Sending and taking signals. Nothing here suspends or checks permissions.
 * process/deliver.c runs handlers and default actions. */
#pragma once

#include "kernel/task.h"

/* SI_KERNEL. */
siginfo_t signal_from_kernel(int signo);
/* With the sender's pid and uid; `code` is SI_USER or SI_TKILL. */
siginfo_t signal_from_task(const struct task *sender, int signo, int code);

/* Return 0, or -EAGAIN if a real-time signal cannot be queued. A signal that is ignored, or that
 * is pending already and does not queue, is dropped. */
int signal_send_task(struct task *task, const siginfo_t *info);
int signal_send_process(struct process *process, const siginfo_t *info);
/* -ESRCH for an empty group. */
int signal_send_group(struct pid *group, const siginfo_t *info);

/* A guest's own sending, with the checks of kill(2): to `target`, or else to its process. Takes
 * any signal number, and NULL for -ESRCH. */
int signal_send_checked(struct task *sender, struct task *target, bool to_task,
			const siginfo_t *info);

/* From the engine: SIGKILL and SIGSTOP reach even pid 1. */
void signal_send_from_outside(struct process *process, int signo);

/* What a call does to its own caller: SIGPIPE, SIGXFSZ. */
void signal_raise(struct task *task, int signo);

/* For a fault: if the signal is blocked or ignored, its default action happens instead. */
void signal_force(struct task *task, const siginfo_t *info);

/* Whether a wait must end. */
bool signal_pending(const struct task *task);

/* All that is pending for the task or its process, blocked or not. */
uint64_t signal_pending_set(const struct task *task);

/* Takes the most urgent pending signal in `set`, and returns its number or 0. */
int signal_dequeue(struct task *task, uint64_t set, siginfo_t *info);

/* Whether it is blocked by the task or set to SIG_IGN: the test for SIGTTIN and SIGTTOU. */
bool signal_is_held_off(const struct task *task, int signo);

void signal_set_mask(struct task *task, uint64_t mask);

/* For ppoll() and its kin: sets the mask until the call ends, or, if the call is interrupted,
 * until the handler has been set up. With `address` NULL, does nothing. -EINVAL or -EFAULT. */
int signal_set_call_mask(struct task *task, uaddr_t address, size_t size);

/* Sets an action, and discards pending signals that it ignores. */
void signal_set_action(struct process *process, int signo, const struct signal_action *action);

/* For POSIX timers. The queued siginfo with SI_TIMER and this si_timerid, or NULL; the caller may
 * add to its overrun. `task` is the target, or NULL where that is the process. */
siginfo_t *signal_find_timer(struct process *process, struct task *task, int timer_id);
/* Takes back what that timer has queued, for the process or any of its tasks. */
#define SIGNAL_ANY_TIMER (-1)
void signal_discard_timer(struct process *process, int timer_id);

/* For process/. */
enum signal_default {
	SIGNAL_TERMINATES,
	SIGNAL_DUMPS,
	SIGNAL_IS_IGNORED,
	SIGNAL_STOPS
};

enum signal_default signal_default_of(int signo);
void signal_queue_init(struct signal_queue *queue);
void signal_queue_discard(struct process *process, struct signal_queue *queue, uint64_t set);
/* Has another task take over the process's pending signals in `set`. */
void signal_retarget(struct task *from, uint64_t set);

/* Whether the process is a pid 1 that signals without a handler leave alone. */
bool process_is_immortal(const struct process *process);

/* Ends the mask of signal_set_call_mask(), if there is one. */
void signal_restore_mask(struct task *task);

/* Has every task of the process stop. */
void process_begin_stop(struct process *process, int signo);

/* Makes every task of the process exit, with this wait status, unless it is exiting already. */
void process_terminate(struct process *process, int status);

/* Tells the parent of a change: queues the news, wakes wait() and sends the signal. */
void process_report(struct process *process, enum process_news news);
/* The siginfo that describes that news to the parent. */
siginfo_t process_news_info(const struct process *process, enum process_news news);
/* Sets si_code and si_status from the wait status of a task that has ended. */
void signal_describe_exit(siginfo_t *info, int status);
