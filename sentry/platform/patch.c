/* A site is a load of the call's number, followed at once by a syscall instruction. Only the load
 * is replaced, by a jump to a trampoline in the slack after the segment's code:
 *
 *	site:	jmp trampoline		trampoline:	mov $number, %eax
 *		syscall					lea back(%rip), %rcx
 *	back:						jmp stub_enter
 *
 * The syscall instruction stays, so whatever jumps to it, restarts at it or unwinds from it finds
 * what it expects. The patch is made in a copy that no guest has mapped yet, so no thread can
 * see it half done. */
#include "platform/patch.h"

#include "platform/filter.h"
#include "platform/lanes.h"

#include <string.h>
#include <sys/syscall.h>

#define MOV_R11 "\x49\xbb" /* with 64 bits */
#define JUMP_R11 "\x41\xff\xe3"
#define LEA_RCX "\x48\x8d\x0d" /* with 32, relative to rip */

enum {
	MOV_EAX = 0xb8,
	JUMP = 0xe9,
	SHORT_JUMP = 0xeb,
	RETURN = 0xc3,
	LOAD_SIZE = 5,
	JUMP_SIZE = 5,
	XOR_SIZE = 2,
	TRAMPOLINE_SIZE = 17,
	EXIT_SIZE = 13,
	LONGEST_DETOUR = 6, /* in instructions */
	SITES_MAX = 1024,
};

/* The calls worth carrying, the commonest first, since the slack may not hold them all. Those
 * that need the registers, such as clone and rt_sigreturn, would gain nothing. */
static const short carried[] = {
	SYS_newfstatat,
	SYS_close,
	SYS_read,
	SYS_openat,
	SYS_write,
	SYS_mmap,
	SYS_epoll_ctl,
	SYS_fcntl,
	SYS_ioctl,
	SYS_getdents64,
	SYS_lseek,
	SYS_pwrite64,
	SYS_pread64,
	SYS_rt_sigaction,
	SYS_rt_sigprocmask,
	SYS_brk,
	SYS_fstat,
	SYS_stat,
	SYS_lstat,
	SYS_statx,
	SYS_open,
	SYS_readlink,
	SYS_access,
	SYS_munmap,
	SYS_mprotect,
	SYS_futex,
	SYS_epoll_wait,
	SYS_epoll_pwait,
	SYS_recvfrom,
	SYS_sendto,
	SYS_recvmsg,
	SYS_sendmsg,
	SYS_readv,
	SYS_writev,
	SYS_poll,
	SYS_ppoll,
	SYS_pselect6,
	SYS_wait4,
	SYS_getpid,
	SYS_gettid,
	SYS_getuid,
	SYS_geteuid,
	SYS_getgid,
	SYS_getegid,
	SYS_getppid,
	SYS_dup,
	SYS_dup2,
	SYS_dup3,
	SYS_pipe2,
	SYS_set_robust_list,
	SYS_set_tid_address,
	SYS_rseq,
	SYS_prlimit64,
	SYS_getrandom,
	SYS_exit_group,
	SYS_unlink,
	SYS_unlinkat,
	SYS_mkdir,
	SYS_mkdirat,
	SYS_rmdir,
	SYS_rename,
	SYS_renameat,
	SYS_renameat2,
	SYS_link,
	SYS_linkat,
	SYS_symlink,
	SYS_symlinkat,
	SYS_readlinkat,
	SYS_faccessat,
	SYS_faccessat2,
	SYS_utimensat,
	SYS_chmod,
	SYS_fchmod,
	SYS_fchmodat,
	SYS_chown,
	SYS_fchown,
	SYS_lchown,
	SYS_fchownat,
	SYS_fadvise64,
	SYS_copy_file_range,
	SYS_sendfile,
	SYS_fsync,
	SYS_fdatasync,
	SYS_ftruncate,
	SYS_flistxattr,
	SYS_llistxattr,
	SYS_listxattr,
	SYS_fgetxattr,
	SYS_lgetxattr,
	SYS_getxattr,
	SYS_fsetxattr,
	SYS_setxattr,
	SYS_removexattr,
	SYS_getcwd,
	SYS_chdir,
	SYS_fchdir,
	SYS_umask,
	SYS_flock,
	SYS_statfs,
	SYS_fstatfs,
	SYS_clock_nanosleep,
	SYS_nanosleep,
	SYS_clock_gettime,
	SYS_getrusage,
	SYS_times,
	SYS_socket,
	SYS_socketpair,
	SYS_connect,
	SYS_accept,
	SYS_accept4,
	SYS_bind,
	SYS_listen,
	SYS_shutdown,
	SYS_setsockopt,
	SYS_getsockopt,
	SYS_getsockname,
	SYS_getpeername,
	SYS_preadv,
	SYS_pwritev,
	SYS_kill,
	SYS_tgkill,
	SYS_sigaltstack,
	SYS_prctl,
	SYS_uname,
	SYS_sysinfo,
	SYS_getpgrp,
	SYS_setpgid,
	SYS_sched_getaffinity,
	SYS_madvise,
	SYS_mremap,
	SYS_sched_yield,
	SYS_waitid,
	SYS_splice,
	SYS_sync_file_range,
	SYS_fallocate,
};

struct site {
	size_t back; /* the offset after the syscall instruction */
	int number;
};

struct patcher {
	unsigned char *text;
	size_t size, free, capacity;
	size_t exits[2]; /* jumps to stub_enter and to stub_enter_mmap */
};

bool patch_is_wanted(void)
{
	return lanes.mailbox;
}

static void emit(struct patcher *patcher, const void *bytes, size_t size)
{
	memcpy(patcher->text + patcher->free, bytes, size);
	patcher->free += size;
}

/* Writes the distance from the end of a 32-bit field to the target. */
static void set_distance(struct patcher *patcher, size_t field, size_t target)
{
	int32_t distance = (int32_t)(target - (field + sizeof(distance)));

	memcpy(patcher->text + field, &distance, sizeof(distance));
}

static void set_jump(struct patcher *patcher, size_t at, size_t target)
{
	patcher->text[at] = JUMP;
	set_distance(patcher, at + 1, target);
}

static size_t emit_exit(struct patcher *patcher, const char *label)
{
	uint64_t address = stub_address(label);
	size_t start = patcher->free;

	emit(patcher, MOV_R11, strlen(MOV_R11));
	emit(patcher, &address, sizeof(address));
	emit(patcher, JUMP_R11, strlen(JUMP_R11));
	return start;
}

static size_t emit_trampoline(struct patcher *patcher, const struct site *site)
{
	size_t start = patcher->free;
	bool may_be_direct = site->number == SYS_mmap && !lanes.trace_direct;

	emit(patcher, &(unsigned char){ MOV_EAX }, 1);
	emit(patcher, &site->number, sizeof(site->number));
	emit(patcher, LEA_RCX, strlen(LEA_RCX));
	set_distance(patcher, patcher->free, site->back);
	set_jump(patcher, patcher->free + sizeof(int32_t), patcher->exits[may_be_direct]);
	patcher->free = start + TRAMPOLINE_SIZE;
	return start;
}

/* Padding that nothing runs: a long no-op between a return and an aligned label. */
static size_t find_padding(const struct patcher *patcher, size_t from)
{
	static const char *const no_ops[] = {
		"\x0f\x1f\x44\x00\x00",
		"\x66\x0f\x1f\x44\x00\x00",
		"\x0f\x1f\x80\x00\x00\x00\x00",
	};

	for (size_t at = from; at < from + INT8_MAX - XOR_SIZE && at + 8 < patcher->size; at++) {
		for (size_t i = 0; i < ARRAY_SIZE(no_ops); i++) {
			size_t size = JUMP_SIZE + i;

			if (patcher->text[at - 1] == RETURN && (at + size) % 8 == 0 &&
			    memcmp(patcher->text + at, no_ops[i], size) == 0)
				return at;
		}
	}
	return 0;
}

static bool divert(struct patcher *patcher, const struct site *site)
{
	size_t call = site->back - SYSCALL_INSTRUCTION_SIZE;

	if (patcher->capacity - patcher->free < TRAMPOLINE_SIZE + JUMP_SIZE)
		return false;
	if (patcher->text[call - 1] == 0) {
		set_jump(patcher, call - LOAD_SIZE, emit_trampoline(patcher, site));
		return true;
	}

	/* read() loads its 0 with a two-byte xor, which leaves room only for a short jump. */
	size_t padding = find_padding(patcher, site->back);
	if (!padding)
		return false;
	set_jump(patcher, padding, emit_trampoline(patcher, site));
	patcher->text[call - XOR_SIZE] = SHORT_JUMP;
	patcher->text[call - 1] = padding - call;
	return true;
}

/* The number that the bytes before a syscall instruction load, or -1. A short pattern could be
 * part of some other instruction, so the xor counts only with the usual test of the result. */
static int site_number(const unsigned char *call, const unsigned char *end)
{
	static const char read_site[] = "\x31\xc0\x0f\x05\x48\x3d\x00\xf0\xff\xff";
	const unsigned char *load = call - LOAD_SIZE;
	int32_t number;

	if (end - call >= (long)sizeof(read_site) &&
	    memcmp(call - XOR_SIZE, read_site, sizeof(read_site) - 1) == 0)
		return SYS_read;
	memcpy(&number, load + 1, sizeof(number));
	/* A REX.B prefix would make it a load of r8d. */
	return load[0] == MOV_EAX && (load[-1] & 0xf1) != 0x41 ? number : -1;
}

static size_t find_sites(const unsigned char *text, size_t size, struct site sites[SITES_MAX])
{
	const unsigned char *end = text + size;
	size_t count = 0;

	for (const unsigned char *last = text + LOAD_SIZE + SYSCALL_INSTRUCTION_SIZE;
	     count < SITES_MAX && last < end && (last = memchr(last, 0x05, end - last)); last++) {
		int number = last[-1] == 0x0f ? site_number(last - 1, end) : -1;

		if (number >= 0)
			sites[count++] = (struct site){ last + 1 - text, number };
	}
	return count;
}

size_t patch_text(unsigned char *text, size_t size, size_t capacity)
{
	struct patcher patcher = { .text = text, .size = size, .free = size, .capacity = capacity };
	struct site sites[SITES_MAX];
	size_t diverted = 0;

	if (capacity - size < 2 * EXIT_SIZE)
		return 0;

	size_t count = find_sites(text, size, sites);
	patcher.exits[0] = emit_exit(&patcher, stub_enter);
	patcher.exits[1] = emit_exit(&patcher, stub_enter_mmap);
	for (size_t rank = 0; rank < ARRAY_SIZE(carried); rank++) {
		int number = carried[rank];

		if (number != SYS_mmap && !lanes.trace_direct && guest_filter_is_direct(number))
			continue;
		for (size_t i = 0; i < count; i++)
			diverted += sites[i].number == number && divert(&patcher, &sites[i]);
	}
	return diverted;
}

/* Carries out one of the instructions that this file writes, or returns false. */
static bool follow(struct thread *thread, struct user_regs_struct *regs)
{
	unsigned char code[2 + sizeof(uint64_t)];
	int32_t operand;

	/* No instruction of a patch is near the end of what is mapped. */
	if (host_copy(thread, false, code, regs->rip, sizeof(code)) < 0)
		return false;
	memcpy(&operand, code + 1, sizeof(operand));
	if (code[0] == JUMP) {
		regs->rip += JUMP_SIZE + operand;
	} else if (code[0] == MOV_EAX) {
		regs->rax = (uint32_t)operand;
		regs->rip += LOAD_SIZE;
	} else if (memcmp(code, LEA_RCX, strlen(LEA_RCX)) == 0) {
		memcpy(&operand, code + strlen(LEA_RCX), sizeof(operand));
		regs->rip += strlen(LEA_RCX) + sizeof(operand);
		regs->rcx = regs->rip + operand;
	} else if (memcmp(code, MOV_R11, strlen(MOV_R11)) == 0) {
		memcpy(&regs->r11, code + strlen(MOV_R11), sizeof(regs->r11));
		regs->rip += sizeof(code);
	} else if (memcmp(code, JUMP_R11, strlen(JUMP_R11)) == 0) {
		regs->rip = regs->r11;
	} else {
		return false;
	}
	return true;
}

void thread_leave_patch(struct thread *thread)
{
	struct user_regs_struct regs = *thread_regs(thread);

	for (int step = 0; step < LONGEST_DETOUR && follow(thread, &regs); step++) {
		if (regs.rip == stub_address(stub_enter) ||
		    regs.rip == stub_address(stub_enter_mmap)) {
			regs.rip = regs.rcx - SYSCALL_INSTRUCTION_SIZE;
			thread->regs = regs;
			return;
		}
	}
}
