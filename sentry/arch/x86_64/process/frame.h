/* Signal frames on the guest's stack, in Linux's x86-64 layout. */
#pragma once

#include "kernel/task.h"

#define SA_RESTORER 0x04000000

#ifndef SS_AUTODISARM
#define SS_AUTODISARM (1U << 31)
#endif

/* Saves the registers and enters the handler. Returns 0 or -EFAULT. */
SUSPENDS int frame_push(struct task *task, const siginfo_t *info,
			const struct signal_action *action);

/* rt_sigreturn(): returns the restored rax. A bad frame raises SIGSEGV. */
SUSPENDS long frame_pop(struct task *task);

/* The alternate stack as sigaltstack() reports it, and a change to it, for a task at `sp`. */
void frame_get_stack(const struct task *task, uint64_t sp, struct signal_stack *shown);
int frame_set_stack(struct task *task, const struct signal_stack *stack, uint64_t sp);

/* The most stack that a frame takes: AT_MINSIGSTKSZ. */
size_t frame_size(void);
