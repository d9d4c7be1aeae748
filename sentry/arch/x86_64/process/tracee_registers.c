#include "process/tracee_registers.h"

#include "kernel/uaccess.h"
#include "platform/xstate.h"

#include <elf.h>
#include <string.h>

/* The selectors stay as they are: only 64-bit code runs here. */
static int store_registers(struct tracee *tracee, struct user_regs_struct wanted)
{
	const struct user_regs_struct *old = tracee->regs;

	if (wanted.fs_base >= UADDR_LIMIT || wanted.gs_base >= UADDR_LIMIT)
		return -EIO;
	wanted.cs = old->cs;
	wanted.ss = old->ss;
	wanted.ds = old->ds;
	wanted.es = old->es;
	wanted.fs = old->fs;
	wanted.gs = old->gs;
	*tracee->regs = wanted;
	return 0;
}

/* Beyond the registers, struct user reads as zeroes: no debug register is ever in use. */
long tracee_access_user_area(struct task *task, struct tracee *tracee, bool write, uint64_t offset,
			     uint64_t data)
{
	struct user area = { .regs = *tracee->regs };

	if (offset % sizeof(data) != 0 || offset >= sizeof(area))
		return -EIO;
	if (!write)
		return copy_to_guest(task, uaddr(data), (char *)&area + offset, sizeof(data));
	if (offset >= sizeof(area.regs))
		return offset >= offsetof(struct user, u_debugreg) && data == 0 ? 0 : -EIO;

	memcpy((char *)&area + offset, &data, sizeof(data));
	return store_registers(tracee, area.regs);
}

long tracee_access_set(struct task *task, struct tracee *tracee, bool write, uint64_t type,
		       uaddr_t buffer, size_t *size)
{
	struct user_regs_struct regs = *tracee->regs;
	void *set = tracee->xstate;

	if (type == NT_PRSTATUS) {
		set = &regs;
		*size = MIN(*size, sizeof(regs));
	} else if (type == NT_PRFPREG) {
		*size = MIN(*size, sizeof(struct user_fpregs_struct));
	} else if (type == NT_X86_XSTATE) {
		if (!xstate_has_xsave())
			return -ENODEV;
		*size = MIN(*size, thread_xstate_size());
	} else {
		return -EINVAL;
	}

	if (!write)
		return copy_to_guest(task, buffer, set, *size);
	if (copy_from_guest(task, set, buffer, *size) < 0)
		return -EFAULT;
	if (type == NT_PRFPREG && xstate_has_xsave())
		tracee->xstate[FXSAVE_SIZE] |= XSTATE_X87_SSE;
	tracee->xstate_changed |= type != NT_PRSTATUS;
	return store_registers(tracee, regs);
}
