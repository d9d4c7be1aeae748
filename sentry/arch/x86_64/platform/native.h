/* The names under which this architecture is known. */
#pragma once

#include <elf.h>
#include <linux/audit.h>

#define NATIVE_MACHINE "x86_64" /* to uname() and AT_PLATFORM */
#define NATIVE_ELF_MACHINE EM_X86_64
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define NATIVE_KERNEL_CONFIG "CONFIG_X86=y\nCONFIG_X86_64=y\n"

/* Names the entry, other than the native one, by which a call came. */
static inline const char *foreign_entry_name(uint32_t audit_arch)
{
	return audit_arch == AUDIT_ARCH_I386 ? "i386" : "x32";
}

/* AT_HWCAP. */
uint64_t native_hwcap(void);

#define NATIVE_FAR_JUMP_SIZE 14

/* Write a jump that changes no register. A near one is no longer than a function can be. */
void native_write_far_jump(unsigned char *code, uint64_t target);
void native_write_near_jump(unsigned char *code, const unsigned char *target);
