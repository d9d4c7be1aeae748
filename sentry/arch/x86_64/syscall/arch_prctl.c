#include "syscall/arch_prctl.h"

#include "kernel/uaccess.h"
#include "platform/xstate.h"
#include "syscall/handlers.h"

enum {
	XSTATE_FEATURE_COUNT = 20
};

static long set_base(unsigned long long *base, uint64_t address)
{
	if (address >= UADDR_LIMIT)
		return -EPERM;
	*base = address;
	return 0;
}

static long answer(struct task *task, uint64_t address, uint64_t value)
{
	return copy_to_guest(task, uaddr(address), &value, sizeof(value));
}

long sys_arch_prctl(struct task *task, int code, uint64_t addr)
{
	switch (code) {
	case ARCH_SET_FS:
		return set_base(&thread_regs(task->thread)->fs_base, addr);
	case ARCH_SET_GS:
		return set_base(&thread_regs(task->thread)->gs_base, addr);
	case ARCH_GET_FS:
		return answer(task, addr, thread_regs(task->thread)->fs_base);
	case ARCH_GET_GS:
		return answer(task, addr, thread_regs(task->thread)->gs_base);
	case ARCH_GET_CPUID:
		return 1;
	case ARCH_SET_CPUID:
		audit_unsupported(task);
		return -ENODEV;
	case ARCH_GET_XCOMP_SUPP:
	case ARCH_GET_XCOMP_PERM:
		return answer(task, addr, xstate_guest_features());
	case ARCH_REQ_XCOMP_PERM: /* as on a processor without AMX, so that programs do without */
		return addr < XSTATE_FEATURE_COUNT ? -EOPNOTSUPP : -EINVAL;
	default:
		return -EINVAL;
	}
}
