/* What the registers of thread_regs() mean to a program and to a system call. */
#pragma once

#include "platform/thread.h"

#include <string.h>

static inline uint64_t regs_ip(const struct user_regs_struct *regs)
{
	return regs->rip;
}

static inline void regs_set_ip(struct user_regs_struct *regs, uint64_t ip)
{
	regs->rip = ip;
}

static inline uint64_t regs_sp(const struct user_regs_struct *regs)
{
	return regs->rsp;
}

static inline void regs_set_sp(struct user_regs_struct *regs, uint64_t sp)
{
	regs->rsp = sp;
}

static inline void regs_set_thread_pointer(struct user_regs_struct *regs, uint64_t pointer)
{
	regs->fs_base = pointer;
}

/* Negative outside a call. */
static inline long regs_call_number(const struct user_regs_struct *regs)
{
	return (long)regs->orig_rax;
}

static inline void regs_call_args(const struct user_regs_struct *regs, uint64_t args[CALL_ARGS])
{
	const uint64_t values[CALL_ARGS] = { regs->rdi, regs->rsi, regs->rdx,
					     regs->r10, regs->r8,  regs->r9 };

	memcpy(args, values, sizeof(values));
}

static inline long regs_result(const struct user_regs_struct *regs)
{
	return (long)regs->rax;
}

static inline void regs_set_result(struct user_regs_struct *regs, long result)
{
	regs->rax = result;
}

/* Leaves an interrupted call for good. */
static inline void regs_end_call(struct user_regs_struct *regs, long result)
{
	regs->rax = result;
	regs->orig_rax = -1;
}

/* Goes back to before an interrupted call, so that it is made again. */
static inline void regs_restart_call(struct user_regs_struct *regs)
{
	regs->rip -= SYSCALL_INSTRUCTION_SIZE;
	regs_end_call(regs, regs_call_number(regs));
}
