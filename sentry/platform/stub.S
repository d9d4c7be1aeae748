/* The stub, as a whole ELF file in the sentry's read-only data. Every guest process begins as an
 * exec of it, and keeps it mapped. It does two jobs.
 *
 * It makes host calls for the sentry: one, set up in registers, or a script of them.
 *
 * It carries the calls of patched sites (patch.c), by mailbox if the thread has one and otherwise
 * by notify. On that path it changes only what a syscall instruction would, and one word under
 * the red zone. So wherever a thread stops in it, unwind.c can tell from the labels whether the
 * call has begun, and can put the thread back at its site. Keep the two files in step. */
#include "platform/stub.h"

#include <asm/unistd.h>

#define LABEL(name) .globl name; .hidden name; name:
#define MAP_ANONYMOUS 0x20
#define PT_LOAD 1
#define PT_GNU_STACK 0x6474e551
#define READ_EXECUTE 5
#define READ_WRITE 6
#define SCRIPT (.Limage + STUB_SCRIPT_OFFSET)

.macro segment type, flags, address, file_size, memory_size
	.long \type, \flags
	.quad 0, \address, \address, \file_size, \memory_size, 0x1000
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

/* For a thread that resumes inside a host call, whose result would overwrite rax. */
LABEL(stub_fix_result)
	mov %r11, %rax
LABEL(stub_fix_jump)
	jmp *%rcx

LABEL(stub_script)
.Lscript:
	lea SCRIPT(%rip), %rcx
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
2:	lea SCRIPT(%rip), %rcx
	cmpq $0, SCRIPT_TRAPS(%rcx)
	jne .Ltrap
	mov SCRIPT_SAVED(%rcx), %rbx
	mov SCRIPT_SAVED + 8(%rcx), %rdi
	mov SCRIPT_SAVED + 16(%rcx), %rsi
	mov SCRIPT_SAVED + 24(%rcx), %rdx
	mov SCRIPT_SAVED + 32(%rcx), %r10
	mov SCRIPT_SAVED + 40(%rcx), %r8
	mov SCRIPT_SAVED + 48(%rcx), %r9
	jmp .Lreport

/* From a patched site: eax is the call's number, and rcx the address after its syscall. */
	.balign 64
LABEL(stub_enter_mmap)
	test $MAP_ANONYMOUS, %r10b
	jz .Lenter
	lea -2(%rcx), %r11			/* perhaps for the direct lane */
	jmp *%r11
LABEL(stub_enter)
.Lenter:
	mov %rcx, STUB_RETURN_SLOT(%rsp)
LABEL(stub_saved)
	rdgsbase %r11
	lea .Limage + STUB_MAILBOXES_OFFSET(%rip), %rcx
	sub %rcx, %r11
	cmp $STUB_MAILBOXES * STUB_MAILBOX_SIZE, %r11
	jae .Lplain
	cmpl $0, %gs:MAILBOX_SPINS
	je .Lplain
	mov %eax, %gs:MAILBOX_NUMBER
	mov %rdi, %gs:MAILBOX_ARGS
	mov %rsi, %gs:MAILBOX_ARGS + 8
	mov %rdx, %gs:MAILBOX_ARGS + 16
	mov %r10, %gs:MAILBOX_ARGS + 24
	mov %r8, %gs:MAILBOX_ARGS + 32
	mov %r9, %gs:MAILBOX_ARGS + 40
	movl $MAILBOX_POSTED, %gs:MAILBOX_STATE
LABEL(stub_posted)
	mov %gs:MAILBOX_SPINS, %ecx
3:	cmpl $MAILBOX_ANSWERED, %gs:MAILBOX_STATE
	je 5f
	ja 4f
	pause
	dec %ecx
	jns 3b
4:	mov $STUB_RING, %eax
	syscall
	jmp .Lreturn
5:	mov %gs:MAILBOX_RESULT, %rax
	jmp .Lreturn

LABEL(stub_plain)
.Lplain:
	or $STUB_CARRIED, %eax
	syscall
LABEL(stub_plain_called)
	jmp .Lreturn

.Lreport:
	mov $STUB_REPORT, %eax
	syscall
LABEL(stub_return)
.Lreturn:
	cmp $STUB_RUN_SCRIPT, %rax
	je .Lscript
	jmp *STUB_RETURN_SLOT(%rsp)
LABEL(stub_call_end)
LABEL(stub_image_end)
.Lend:

	.section .note.GNU-stack, "", @progbits
