/* Hides the stub and the host from the rest of the sentry.
 *
 * After a stop, a thread is in one of three places as the guest would see it: before a syscall
 * instruction whose call has not begun, after one whose call is in progress or done, or elsewhere
 * in its own code. This file finds which, and sets the registers to match. */
#include "platform/lanes.h"

#include <sys/syscall.h>

#define ZERO_FLAG 0x40

static bool is_between(uint64_t ip, const char *first, const char *end)
{
	return ip >= stub_address(first) && ip < stub_address(end);
}

static void leave_stub(struct thread *thread)
{
	struct user_regs_struct *regs = &thread->regs;
	uint64_t site = regs->rcx;

	/* If the guest has lost its stack or its mailbox meanwhile, it faults at 0, as a `ret`
	 * might. */
	if (is_between(regs->rip, stub_saved, stub_keeping)) {
		if (host_copy(thread, false, &site, regs->rsp + STUB_RETURN_SLOT, sizeof(site)) < 0)
			site = 0;
	} else if (regs->rip >= stub_address(stub_stored) &&
		   regs->rip != stub_address(stub_plain)) {
		site = thread->mailbox ? thread->mailbox->return_address : 0;
	}
	regs->rip = site;
}

static void undo_call(struct user_regs_struct *regs, uint64_t number)
{
	regs->rax = number;
	regs->orig_rax = -1;
	regs->rip -= SYSCALL_INSTRUCTION_SIZE;
}

/* The number of the call that a thread in the stub is about to make, or -1 if it has made it. */
static int64_t call_not_begun(struct thread *thread)
{
	const struct user_regs_struct *regs = &thread->regs;

	if (thread->mailbox && is_between(regs->rip, stub_stored, stub_posted))
		return thread->mailbox->number;
	if (is_between(regs->rip, stub_enter, stub_posted) ||
	    is_between(regs->rip, stub_plain, stub_plain_called))
		return (uint32_t)regs->rax & ~STUB_CARRIED;
	if (regs->rip == stub_address(stub_plain_called) && (int64_t)regs->rax == -HOST_ERESTARTSYS)
		return (uint32_t)regs->orig_rax & ~STUB_CARRIED;
	if (thread->mailbox && thread->mailbox->state == MAILBOX_POSTED)
		return thread->mailbox->number;
	return -1;
}

static void unwind_carried_call(struct thread *thread)
{
	struct user_regs_struct *regs = &thread->regs;
	int64_t number = thread->in_call ? -1 : call_not_begun(thread);

	if (thread->mailbox && is_between(regs->rip, stub_stored, stub_answered)) {
		regs->rdi = thread->mailbox->args[0];
		regs->rsi = thread->mailbox->args[1];
		regs->rdx = thread->mailbox->args[2];
		if (number < 0)
			mailbox_flush(thread);
	}
	leave_stub(thread);
	regs->rax = thread->result;
	regs->orig_rax = -1;
	if (number >= 0)
		undo_call(regs, number);
}

static bool was_interrupted(const struct user_regs_struct *regs)
{
	int64_t error = -(int64_t)regs->rax;

	return (int64_t)regs->orig_rax >= 0 && error >= HOST_ERESTARTSYS &&
	       error <= HOST_ERESTART_RESTARTBLOCK;
}

/* The sentry has not heard of this call. It is done if the stub's commit has succeeded. Only a
 * sleep can be in progress, and that gets a restart code for signal delivery to judge. */
static void unwind_own_answer(struct thread *thread)
{
	struct user_regs_struct *regs = &thread->regs;
	const struct mailbox *mailbox = thread->mailbox;
	bool is_done = regs->rip == stub_address(stub_commit_tried)
			       ? regs->eflags & ZERO_FLAG
			       : is_between(regs->rip, stub_commit_tried, stub_declined);
	bool was_asleep = was_interrupted(regs);

	if (regs->rip >= stub_address(stub_answering)) {
		regs->rbx = mailbox->kept.rbx;
		regs->rbp = mailbox->kept.rbp;
		regs->r12 = mailbox->kept.r12;
		regs->r13 = mailbox->kept.r13;
		regs->r14 = mailbox->kept.r14;
		regs->r15 = mailbox->kept.r15;
		regs->rsp = mailbox->kept.rsp;
	}
	regs->rdi = mailbox->args[0];
	regs->rsi = mailbox->args[1];
	regs->rdx = mailbox->args[2];
	regs->r10 = mailbox->args[3];
	regs->r8 = mailbox->args[4];
	regs->r9 = mailbox->args[5];
	leave_stub(thread);
	regs->rax = was_asleep ? -HOST_ERESTARTNOHAND : mailbox->result;
	regs->orig_rax = was_asleep ? mailbox->number : -1;
	if (!is_done && !was_asleep)
		undo_call(regs, mailbox->number);
}

/* A notification that was cut short had not begun. A futex wait in the direct lane had, and it
 * keeps its restart code for signal delivery to judge. */
static void unwind_host_call(struct user_regs_struct *regs)
{
	if (!was_interrupted(regs))
		regs->orig_rax = -1;
	else if (regs->orig_rax != SYS_futex)
		undo_call(regs, regs->orig_rax);
	else if ((int64_t)regs->rax == -HOST_ERESTART_RESTARTBLOCK)
		regs->rax = -HOST_ERESTARTNOHAND;
}

static void hide_mailbox(struct thread *thread)
{
	if (thread_owns_range(thread->regs.gs_base, thread->regs.gs_base))
		thread->regs.gs_base = 0;
	if (thread->mailbox)
		thread->mailbox->state = MAILBOX_IDLE;
}

void unwind_stop(struct thread *thread)
{
	struct user_regs_struct *regs = &thread->regs;

	if (regs->rip == stub_address(stub_fix_result))
		regs->rax = regs->r11;
	if (regs->rip == stub_address(stub_fix_result) || regs->rip == stub_address(stub_fix_jump))
		regs->rip = regs->rcx;

	if (is_between(regs->rip, stub_enter_frugal, stub_enter))
		regs->rip = regs->rcx - SYSCALL_INSTRUCTION_SIZE;

	if (thread->mailbox && is_between(regs->rip, stub_keeping, stub_call_end))
		unwind_own_answer(thread);
	else if (is_between(regs->rip, stub_enter, stub_call_end))
		unwind_carried_call(thread);
	else if (!thread->in_call && (int64_t)regs->orig_rax >= 0)
		unwind_host_call(regs);

	if (thread->in_call) {
		regs->orig_rax = thread->call.number;
		regs->rax = thread->result;
	}
	hide_mailbox(thread);
}

void unwind_trapped_call(struct thread *thread)
{
	if (thread->regs.rip == stub_address(stub_plain_called)) {
		thread->call.number &= ~STUB_CARRIED;
		leave_stub(thread);
	}
	thread->regs.orig_rax = thread->call.number;
	thread->regs.rax = thread->result;
	thread->call.ip = thread->regs.rip;
	hide_mailbox(thread);
}
