#include "process/frame.h"

#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "platform/xstate.h"

#include <string.h>
#include <sys/ucontext.h>

#define UC_HAS_XSAVE 0x1
#define UC_HAS_SS 0x6 /* and restores it strictly */
#define DIRECTION_FLAG 0x400
#define RESUME_FLAG 0x10000
#define USER_FLAGS 0x50dd5 /* those that sigreturn restores */
#define USER_DATA_SEGMENT 0x2b

#define X87_CONTROL_DEFAULT 0x37f
#define MXCSR_DEFAULT 0x1f80
#define MXCSR_STATUS 0x3f

enum {
	RED_ZONE = 128,
	SMALLEST_STACK = 2048,
	XSTATE_ALIGNMENT = 64,
};

struct frame {
	uint64_t return_address;
	struct {
		uint64_t flags, link;
		struct signal_stack stack;
		mcontext_t machine;
		uint64_t mask;
	} context;
	siginfo_t info;
};

union xstate {
	struct {
		uint16_t x87_control, x87_status, x87_tags;
		char x87_last[18];
		uint32_t mxcsr;
		char registers[436];
		struct _fpx_sw_bytes software;
		uint64_t features; /* those in use; only with XSAVE */
	};
	char bytes[XSTATE_MAX];
};

/* Where each general register lives in a context. */
static const struct {
	int index;
	size_t offset;
} general[] = {
#define REGISTER(upper, lower)                                        \
	{                                                             \
		REG_##upper, offsetof(struct user_regs_struct, lower) \
	}
	REGISTER(R8, r8),   REGISTER(R9, r9),	REGISTER(R10, r10), REGISTER(R11, r11),
	REGISTER(R12, r12), REGISTER(R13, r13), REGISTER(R14, r14), REGISTER(R15, r15),
	REGISTER(RDI, rdi), REGISTER(RSI, rsi), REGISTER(RBP, rbp), REGISTER(RBX, rbx),
	REGISTER(RDX, rdx), REGISTER(RAX, rax), REGISTER(RCX, rcx), REGISTER(RSP, rsp),
	REGISTER(RIP, rip),
#undef REGISTER
};

size_t frame_size(void)
{
	return align_up(sizeof(struct frame) + xstate_guest_size() + 2 * XSTATE_ALIGNMENT, 16);
}

static bool stack_holds(const struct signal_stack *stack, uint64_t sp)
{
	return sp > stack->base && sp - stack->base <= stack->size;
}

static bool is_on_stack(const struct signal_stack *stack, uint64_t sp)
{
	return !(stack->flags & SS_AUTODISARM) && stack_holds(stack, sp);
}

void frame_get_stack(const struct task *task, uint64_t sp, struct signal_stack *shown)
{
	const struct signal_stack *stack = &task->signals.stack;

	memset(shown, 0, sizeof(*shown)); /* its padding reaches the guest */
	shown->base = stack->base;
	shown->size = stack->size;
	shown->flags = stack->flags & SS_AUTODISARM;
	if (!stack->size)
		shown->flags |= SS_DISABLE;
	else if (is_on_stack(stack, sp))
		shown->flags |= SS_ONSTACK;
}

int frame_set_stack(struct task *task, const struct signal_stack *stack, uint64_t sp)
{
	unsigned mode = stack->flags & ~SS_AUTODISARM;

	if (is_on_stack(&task->signals.stack, sp))
		return -EPERM;
	if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
		return -EINVAL;
	if (mode != SS_DISABLE && stack->size < SMALLEST_STACK)
		return -ENOMEM;
	task->signals.stack =
		mode == SS_DISABLE ? (struct signal_stack){ .flags = stack->flags } : *stack;
	return 0;
}

/* The host tells a tracer only the signal, so these are the likeliest causes of it. */
static void describe_fault(greg_t *saved, const siginfo_t *info)
{
	enum {
		DIVIDE = 0,
		BREAKPOINT = 3,
		INVALID_OPCODE = 6,
		PROTECTION = 13,
		PAGE_FAULT = 14
	};
	enum {
		FAULT_PRESENT = 1,
		FAULT_USER = 4
	};

	if (info->si_code <= 0)
		return;
	if (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) {
		saved[REG_TRAPNO] = info->si_code == SI_KERNEL ? PROTECTION : PAGE_FAULT;
		saved[REG_ERR] = FAULT_USER | (info->si_code == SEGV_ACCERR ? FAULT_PRESENT : 0);
		saved[REG_CR2] = (greg_t)info->si_addr;
	} else if (info->si_signo == SIGILL || info->si_signo == SIGTRAP) {
		saved[REG_TRAPNO] = info->si_signo == SIGILL ? INVALID_OPCODE : BREAKPOINT;
	}
}

static void fill_frame(struct frame *frame, struct task *task, const siginfo_t *info,
		       const struct user_regs_struct *regs)
{
	const struct task_signals *signals = &task->signals;
	greg_t *saved = frame->context.machine.gregs;

	memset(frame, 0, sizeof(*frame));
	frame->context.flags = UC_HAS_SS | (xstate_has_xsave() ? UC_HAS_XSAVE : 0);
	frame->context.stack.base = signals->stack.base;
	frame->context.stack.flags = signals->stack.flags;
	frame->context.stack.size = signals->stack.size;
	frame->context.mask = signals->has_saved_mask ? signals->saved_mask : signals->blocked;
	frame->info = *info;
	for (size_t i = 0; i < ARRAY_SIZE(general); i++)
		memcpy(&saved[general[i].index], (const char *)regs + general[i].offset,
		       sizeof(greg_t));
	saved[REG_EFL] = (greg_t)regs->eflags;
	saved[REG_CSGSFS] = (greg_t)(regs->cs | regs->ss << 48);
	saved[REG_OLDMASK] = (greg_t)frame->context.mask;
	describe_fault(saved, info);
}

/* A handler expects the default rounding and an empty x87 stack. */
static void reset_float_control(struct task *task, union xstate *xstate)
{
	if (xstate->x87_control == X87_CONTROL_DEFAULT && !xstate->x87_tags &&
	    (xstate->mxcsr & ~MXCSR_STATUS) == MXCSR_DEFAULT)
		return;
	xstate->x87_control = X87_CONTROL_DEFAULT;
	xstate->x87_status = 0;
	xstate->x87_tags = 0;
	xstate->mxcsr = MXCSR_DEFAULT;
	xstate->features |= XSTATE_X87_SSE;
	thread_set_xstate(task->thread, xstate);
}

static int write_frame(struct task *task, struct frame *frame, uint64_t address,
		       uint64_t float_address)
{
	union xstate xstate;
	size_t size = xstate_guest_size();
	uint32_t end_mark = FP_XSTATE_MAGIC2;

	xstate.features = 0;
	if (thread_get_xstate(task->thread, &xstate) < 0)
		return -EFAULT;
	xstate.software = (struct _fpx_sw_bytes){
		.magic1 = FP_XSTATE_MAGIC1,
		.extended_size = size + sizeof(end_mark),
		.xstate_bv = xstate_guest_features(),
		.xstate_size = size,
	};
	frame->context.machine.fpregs = (fpregset_t)float_address;

	struct iovec local[] = { { frame, sizeof(*frame) },
				 { &xstate, size },
				 { &end_mark, sizeof(end_mark) } };
	struct iovec remote[] = { { (void *)address, sizeof(*frame) },
				  { (void *)float_address, size + sizeof(end_mark) } };
	if (guest_transfer(task, true, local, ARRAY_SIZE(local), remote, ARRAY_SIZE(remote)) !=
	    (ssize_t)(remote[0].iov_len + remote[1].iov_len))
		return -EFAULT;
	reset_float_control(task, &xstate);
	return 0;
}

int frame_push(struct task *task, const siginfo_t *info, const struct signal_action *action)
{
	/* A thread that traps at each step would never get past the jump. */
	if (!(thread_regs(task->thread)->eflags & TRAP_FLAG))
		thread_leave_patch(task->thread);

	struct user_regs_struct *regs = thread_regs(task->thread);
	struct signal_stack *stack = &task->signals.stack;
	uint64_t top = regs->rsp - RED_ZONE;
	bool nested = is_on_stack(stack, regs->rsp);
	bool switches = (action->flags & SA_ONSTACK) && stack->size && !is_on_stack(stack, top);
	struct frame frame;

	if (switches)
		top = stack->base + stack->size;

	uint64_t float_address =
		align_down(top - xstate_guest_size() - sizeof(uint32_t), XSTATE_ALIGNMENT);
	uint64_t address = align_down(float_address - sizeof(frame), 16) - sizeof(uint64_t);
	if (!(action->flags & SA_RESTORER) ||
	    ((nested || switches) && !stack_holds(stack, address)))
		return -EFAULT;

	fill_frame(&frame, task, info, regs);
	frame.return_address = action->restorer;
	if (write_frame(task, &frame, address, float_address) < 0)
		return -EFAULT;
	if (stack->flags & SS_AUTODISARM)
		*stack = (struct signal_stack){ .flags = SS_DISABLE };

	regs->rdi = info->si_signo;
	regs->rsi = address + offsetof(struct frame, info);
	regs->rdx = address + offsetof(struct frame, context);
	regs->rax = 0;
	regs->orig_rax = -1;
	regs->rip = action->handler;
	regs->rsp = address;
	regs->cs = USER_CODE_SEGMENT;
	regs->ss = USER_DATA_SEGMENT;
	regs->eflags &= ~(TRAP_FLAG | DIRECTION_FLAG | RESUME_FLAG);
	return 0;
}

static int restore_float(struct task *task, uaddr_t address)
{
	union xstate xstate;
	size_t size = xstate_guest_size();
	ssize_t got = 0;

	if (address.value)
		got = guest_transfer(task, false, &(struct iovec){ &xstate, size }, 1,
				     &(struct iovec){ (void *)address.value, size }, 1);
	if (address.value && got < FXSAVE_SIZE)
		return -EFAULT;

	bool extended = xstate_has_xsave() && got == (ssize_t)size &&
			xstate.software.magic1 == FP_XSTATE_MAGIC1;
	size_t kept = extended ? size : MIN(got, FXSAVE_SIZE);

	memset(xstate.bytes + kept, 0, thread_xstate_size() - kept);
	xstate.features = extended ? xstate.features & ~XSTATE_TILE_DATA : XSTATE_X87_SSE;
	if (!address.value) {
		xstate.x87_control = X87_CONTROL_DEFAULT;
		xstate.mxcsr = MXCSR_DEFAULT;
	}
	return thread_set_xstate(task->thread, &xstate);
}

long frame_pop(struct task *task)
{
	struct user_regs_struct *regs = thread_regs(task->thread);
	siginfo_t fault = signal_from_kernel(SIGSEGV);
	struct frame frame;
	const greg_t *saved = frame.context.machine.gregs;

	if (copy_from_guest(task, &frame.context, uaddr(regs->rsp), sizeof(frame.context)) < 0) {
		signal_force(task, &fault);
		return 0;
	}
	signal_set_mask(task, frame.context.mask);
	for (size_t i = 0; i < ARRAY_SIZE(general); i++)
		memcpy((char *)regs + general[i].offset, &saved[general[i].index], sizeof(greg_t));
	regs->eflags = (regs->eflags & ~USER_FLAGS) | (saved[REG_EFL] & USER_FLAGS);
	regs->orig_rax = -1;
	frame_set_stack(task, &frame.context.stack, regs->rsp);
	if (restore_float(task, uaddr((uintptr_t)frame.context.machine.fpregs)) < 0)
		signal_force(task, &fault);
	return (long)regs->rax;
}
