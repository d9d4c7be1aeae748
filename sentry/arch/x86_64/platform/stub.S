/* The stub, as a whole ELF file in the sentry's read-only data. Every guest process begins as an
 * exec of it, and keeps it mapped. It does two jobs.
 *
 * It makes host calls for the sentry: one, set up in registers, or a script of them. It also
 * changes a word atomically, which the sentry cannot do from outside.
 *
 * It carries the calls of patched sites (patch.c), by mailbox if the thread has one and otherwise
 * by notify. On that path it changes only what a syscall instruction would, the flags, and registers
 * that it has stored in the mailbox; or, with no mailbox, one word under the red zone. So wherever a
 * thread stops or faults in it, unwind.c can tell from the labels whether the call has begun, and can
 * put the thread back at its site. Keep the two files in step.
 *
 * Before it posts a call, it lets guest/answer.c try to answer it.
 *
 * With a mailbox it also carries small buffers, since a copy costs it far less than it costs the
 * sentry. It makes sure beforehand that the output can be written: a call with a bad pointer
 * faults before it has begun, and is then made the slow way, to get its EFAULT. */
#include "platform/stub.h"

#include <asm/unistd.h>

#define LABEL(name) .globl name; .hidden name; name:
#define MAP_ANONYMOUS 0x20
#define FUTEX_PRIVATE_FLAG 0x80
#define F_GETLK 5
#define F_SETLKW 7
#define PT_LOAD 1
#define PT_GNU_STACK 0x6474e551
#define READ_EXECUTE 5
#define READ_WRITE 6
#define CPU_SEGMENT 0x7b /* Linux keeps the number of the CPU in its limit */
#define CPU_MASK 0xfff
#define SCRIPT (.Limage + STUB_SCRIPT_OFFSET)

.macro segment type, flags, address, file_size, memory_size
	.long \type, \flags
	.quad 0, \address, \address, \file_size, \memory_size, 0x1000
.endm

#define STRING_GUESS 160

/* For the STUB_BUFFER() in dx: its address in the register, and its size in rcx, or 0. Uses rax. */
.macro window pointer
	xor %ecx, %ecx
	mov %edx, %eax
	and $7, %eax
	jz 12f
	mov MAILBOX_ARGS - 8(%r11, %rax, 8), \pointer
	test \pointer, \pointer
	jz 12f
	movzwl %dx, %ecx
	shr $6, %ecx
	jz 11f
	mov %edx, %eax
	shr $3, %eax
	and $7, %eax
	jz 12f
	mov MAILBOX_ARGS - 8(%r11, %rax, 8), %eax
	imul %rax, %rcx
	jmp 12f
11:	mov \pointer, %rax			/* to the end of its page at most */
	or $-0x1000, %rax
	neg %rax
	mov $STRING_GUESS, %ecx
	cmp %rcx, %rax
	cmovb %rax, %rcx
12:
.endm

/* Puts the offset of the thread's mailbox in r11, or jumps if it has none. */
.macro find_mailbox otherwise
	rdgsbase %r11
	sub .Lmailboxes(%rip), %r11
	cmp $STUB_MAILBOXES * STUB_MAILBOX_SIZE, %r11
	jae \otherwise
.endm

	.section .rodata.stub, "a"
	.balign 64
LABEL(stub_image)
.Limage:
	.byte 0x7f, 'E', 'L', 'F', 2, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0
	.short 2, 62				/* ET_EXEC, EM_X86_64 */
	.long 1
	.quad STUB_BASE + .Ltrap - .Limage	/* entry */
	.quad .Lsegments - .Limage, 0
	.long 0
	.short 64, 56, 3, 0, 0, 0
.Lsegments:
	segment PT_LOAD, READ_EXECUTE, STUB_BASE, (.Lend - .Limage), (.Lend - .Limage)
	segment PT_LOAD, READ_WRITE, (STUB_BASE + STUB_SCRIPT_OFFSET), 0, 0x1000
	segment PT_GNU_STACK, READ_WRITE, 0, 0, 0

LABEL(stub_argv)
	.quad STUB_BASE + .Lname - .Limage, 0
.Lname:
	.asciz "picket-guest"

LABEL(stub_single)
	syscall
.Ltrap:
	int3
	ud2

/* See thread_update_word(). */
LABEL(stub_update_word)
	mov (%rdi), %eax
1:	mov %eax, %ecx
	and %esi, %ecx
	xor %edx, %ecx
	add %r8d, %ecx
	lock cmpxchg %ecx, (%rdi)
	jne 1b
	jmp .Ltrap

/* For a thread that resumes inside a host call, whose result would overwrite rax. */
LABEL(stub_fix_result)
	mov %r11, %rax
LABEL(stub_fix_jump)
	jmp *%rcx

LABEL(stub_script)
.Lscript:
	lea SCRIPT(%rip), %rcx
.Lscript_at_rcx:
	mov %r12, SCRIPT_SAVED + 56(%rcx)
	mov %rcx, %r12
	mov %rbx, SCRIPT_SAVED(%rcx)
	mov %rdi, SCRIPT_SAVED + 8(%rcx)
	mov %rsi, SCRIPT_SAVED + 16(%rcx)
	mov %rdx, SCRIPT_SAVED + 24(%rcx)
	mov %r10, SCRIPT_SAVED + 32(%rcx)
	mov %r8, SCRIPT_SAVED + 40(%rcx)
	mov %r9, SCRIPT_SAVED + 48(%rcx)
	lea SCRIPT_CALLS(%rcx), %rbx
1:	mov (%rbx), %rax
	test %rax, %rax
	js 2f
	mov 8(%rbx), %rdi
	mov 16(%rbx), %rsi
	mov 24(%rbx), %rdx
	mov 32(%rbx), %r10
	mov 40(%rbx), %r8
	mov 48(%rbx), %r9
	syscall
	mov %rax, SCRIPT_CALL_RESULT(%rbx)
	add $SCRIPT_CALL_SIZE, %rbx
	cmp $-4095, %rax
	jb 1b
	jmp 3f
2:	mov SCRIPT_MAILBOX(%r12), %rcx
	jrcxz 3f
	rdgsbase %rax
	test %rax, %rax				/* the guest uses GS itself */
	jnz 3f
	wrgsbase %rcx
3:	mov %r12, %rcx
	cmpq $ENDS_IN_TRAP, SCRIPT_ENDING(%rcx)
	je .Ltrap
	mov SCRIPT_SAVED + 56(%rcx), %r12
	mov SCRIPT_SAVED(%rcx), %rbx
	mov SCRIPT_SAVED + 8(%rcx), %rdi
	mov SCRIPT_SAVED + 16(%rcx), %rsi
	mov SCRIPT_SAVED + 24(%rcx), %rdx
	mov SCRIPT_SAVED + 32(%rcx), %r10
	mov SCRIPT_SAVED + 40(%rcx), %r8
	mov SCRIPT_SAVED + 48(%rcx), %r9
	jb .Lreport
	rdgsbase %r11
	jmp .Lpost

.Lmailed_script:
	rdgsbase %rcx
	add $MAILBOX_OUTPUT, %rcx
	jmp .Lscript_at_rcx

/* From a patched site: rax is the call's number, and rcx the address after its syscall. The first
 * two entries take any call, and leave one that they do not carry to that instruction. The very
 * first never touches the stack, on which a goroutine has no room. */
	.balign 64
LABEL(stub_enter_frugal)
	find_mailbox .Lleave
LABEL(stub_enter_any)
	cmp $STUB_CALLS_MAX, %rax
	jae .Lleave
	bt %eax, .Lcarried(%rip)
	jnc .Lleave
	cmpl $0, .Lhas_direct_lane(%rip)
	je .Lenter
	cmp $__NR_futex, %eax
	jne 1f
	test $FUTEX_PRIVATE_FLAG, %sil
	jnz .Lleave
1:	cmp $__NR_mmap, %eax
	jne .Lenter
	test $MAP_ANONYMOUS, %r10b
	jz .Lenter
.Lleave:
	lea -2(%rcx), %r11
	jmp *%r11
LABEL(stub_enter)
.Lenter:
	find_mailbox .Lplain
	mov %rcx, %gs:MAILBOX_RETURN
	mov %ax, %gs:MAILBOX_NUMBER
	mov %rdi, %gs:MAILBOX_ARGS
	mov %rsi, %gs:MAILBOX_ARGS + 8
	mov %rdx, %gs:MAILBOX_ARGS + 16
	mov %r10, %gs:MAILBOX_ARGS + 24
	mov %r8, %gs:MAILBOX_ARGS + 32
	mov %r9, %gs:MAILBOX_ARGS + 40
LABEL(stub_stored)
	add .Lmailboxes(%rip), %r11		/* the mailbox */
	cmpb $0, MAILBOX_ANSWERS(%r11)
	jne .Lanswer
.Lask:
	cmp $__NR_fcntl, %eax
	jne 1f
	sub $F_GETLK, %esi			/* only its locks take a pointer */
	cmp $F_SETLKW - F_GETLK, %esi
	jbe 1f
	mov $__NR_getpid, %eax
1:	lea .Lbuffers(%rip), %rcx
	mov (%rcx, %rax, 4), %edx

	window %rsi
	cmp $MAILBOX_INPUT_MAX, %rcx
	jbe 2f
	xor %ecx, %ecx				/* part of it would be no use */
2:	mov %rsi, MAILBOX_WINDOWS(%r11)
	mov %rcx, MAILBOX_WINDOWS + 8(%r11)
	jrcxz 3f
	lea MAILBOX_INPUT(%r11), %rdi
	rep movsb

3:	shr $16, %edx
	window %rdi
	mov $MAILBOX_OUTPUT_MAX, %eax
	cmp %rax, %rcx
	cmova %rax, %rcx
	mov %rdi, MAILBOX_WINDOWS + 16(%r11)
	mov %rcx, MAILBOX_WINDOWS + 24(%r11)
	jrcxz 5f
	add %rdi, %rcx
4:	lock orb $0, (%rdi)
	or $0xfff, %rdi
	inc %rdi
	cmp %rcx, %rdi
	jb 4b

5:	rdtsc
	mov %eax, MAILBOX_POSTED_AT(%r11)
	mov %edx, MAILBOX_POSTED_AT + 4(%r11)
.Lpost:
	movw $MAILBOX_POSTED, MAILBOX_STATE(%r11)
LABEL(stub_posted)
	mov $CPU_SEGMENT, %ecx
	lsl %ecx, %ecx
	and $CPU_MASK, %ecx
	xor %eax, %eax
6:	cmpw $MAILBOX_ANSWERED, %gs:MAILBOX_STATE
	je 8f
	cmp %gs:MAILBOX_SENTRY_CPU, %ecx
	je 7f
	pause
	inc %eax
	cmp %gs:MAILBOX_SPINS, %eax
	jb 6b
7:	mov $STUB_RING, %eax
	syscall
8:	mov %gs:MAILBOX_OUTPUT_SIZE, %ecx
	jrcxz 9f
	rdgsbase %rsi
	add $MAILBOX_OUTPUT, %rsi
	mov %gs:MAILBOX_WINDOWS + 16, %rdi
	rep movsb
9:	mov %gs:MAILBOX_RESULT, %rax
	mov %gs:MAILBOX_ARGS, %rdi
	mov %gs:MAILBOX_ARGS + 8, %rsi
	mov %gs:MAILBOX_ARGS + 16, %rdx
LABEL(stub_answered)
	cmp $STUB_RUN_MAILED_SCRIPT, %rax
	je .Lmailed_script
	jmp *%gs:MAILBOX_RETURN

LABEL(stub_plain)
.Lplain:
	mov %rcx, STUB_RETURN_SLOT(%rsp)
LABEL(stub_saved)
	or $STUB_CARRIED, %eax
	syscall
LABEL(stub_plain_called)
	jmp .Lreturn
.Lreport:
	mov $STUB_REPORT, %eax
	syscall
.Lreturn:
	cmp $STUB_RUN_SCRIPT, %rax
	je .Lscript
	jmp *STUB_RETURN_SLOT(%rsp)

LABEL(stub_keeping)
.Lanswer:
	mov %rbx, MAILBOX_KEPT(%r11)
	mov %rbp, MAILBOX_KEPT + 8(%r11)
	mov %r12, MAILBOX_KEPT + 16(%r11)
	mov %r13, MAILBOX_KEPT + 24(%r11)
	mov %r14, MAILBOX_KEPT + 32(%r11)
	mov %r15, MAILBOX_KEPT + 40(%r11)
	mov %rsp, MAILBOX_KEPT + 48(%r11)
LABEL(stub_answering)
	lea MAILBOX_ANSWERS(%r11), %rsp
	mov %r11, %rbx
	mov %r11, %rdi
	call .Lanswer_call
	mov %rbx, %r11
	mov MAILBOX_KEPT(%r11), %rbx
	mov MAILBOX_KEPT + 48(%r11), %rsp
	mov MAILBOX_ARGS(%r11), %rdi
	mov MAILBOX_ARGS + 8(%r11), %rsi
	mov MAILBOX_ARGS + 24(%r11), %r10
	mov MAILBOX_ARGS + 32(%r11), %r8
	mov MAILBOX_ARGS + 40(%r11), %r9
	test %al, %al
	jz .Ldeclined
	mov MAILBOX_COMMIT(%r11), %rcx
	mov MAILBOX_COMMIT + 8(%r11), %rax
	mov MAILBOX_COMMIT + 16(%r11), %rdx
	lock cmpxchg %rdx, (%rcx)
LABEL(stub_commit_tried)
	jne .Ldeclined
	mov MAILBOX_ARGS + 16(%r11), %rdx
	mov MAILBOX_RESULT(%r11), %rax
	jmp *MAILBOX_RETURN(%r11)
LABEL(stub_declined)
.Ldeclined:
	mov MAILBOX_ARGS + 16(%r11), %rdx
	movzwl MAILBOX_NUMBER(%r11), %eax
	jmp .Lask
	.balign 16
.Lanswer_call:
	.incbin "answer.bin"
LABEL(stub_call_end)

	.balign 8
.Lmailboxes:
	.quad STUB_BASE + STUB_MAILBOXES_OFFSET
LABEL(stub_tables)				/* struct stub_tables, filled in at start-up */
.Lhas_direct_lane:
	.long 0
.Lcarried:
	.skip STUB_CALLS_MAX / 8
.Lbuffers:
	.skip 4 * STUB_CALLS_MAX
LABEL(stub_image_end)
.Lend:
	.org .Limage + STUB_CODE_SIZE		/* an error, if it has outgrown its pages */

	.section .note.GNU-stack, "", @progbits
