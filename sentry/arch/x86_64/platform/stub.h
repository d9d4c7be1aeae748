/* The stub: the only code of ours in a guest's process. stub.S has its story.
 *
 * The guest can replace or jump into any of it, so it is never trusted. The filter lets through
 * from its page only what is harmless whoever asks. */
#pragma once

/* Below where Linux loads a program, and inside what the sanitizers allow an application. */
#define STUB_BASE 0x550000000000
#define STUB_CODE_SIZE 0x2000
#define STUB_SCRIPT_OFFSET 0x2000 /* one private page: struct stub_script */
#define STUB_MAILBOXES_OFFSET 0x10000
#define STUB_MAILBOXES 64
#define STUB_MAILBOX_SIZE 0x10000
#define STUB_SIZE (STUB_MAILBOXES_OFFSET + STUB_MAILBOXES * STUB_MAILBOX_SIZE)

/* The descriptors of a guest's host process: the slots for loans, more for common ones, and these.
 */
#define STUB_LOAN_FDS 8
#define STUB_PROGRAM_FD 8
#define STUB_SOCKET_FD 9 /* on the ptrace platform, where loans arrive */

/* No patched site has a higher number. */
#define STUB_CALLS_MAX 448

/* Call numbers that no kernel has. The filter notifies them; on the host they give ENOSYS. */
#define STUB_CARRIED 0x10000 /* plus the number of a guest's call */
#define STUB_RING 0x18000 /* see the mailbox */
#define STUB_BORROW 0x18001 /* fill the slot that the first argument names */
#define STUB_REPORT 0x18002 /* the script has run */
#define STUB_NUMBERS_END 0x18003

/* Answers that no call has: run a script, report, and wait for the real answer. The script is in
 * the stub's own page, or in the output of the mailbox. */
#define STUB_RUN_SCRIPT (-600)
#define STUB_RUN_MAILED_SCRIPT (-601)

/* Where a thread with no mailbox keeps its return address: just under the red zone. */
#define STUB_RETURN_SLOT (-136)

/* struct mailbox */
#define MAILBOX_STATE 0
#define MAILBOX_NUMBER 2
#define MAILBOX_OUTPUT_SIZE 4
#define MAILBOX_RESULT 8
#define MAILBOX_ARGS 16
#define MAILBOX_SPINS 64
#define MAILBOX_SENTRY_CPU 68
#define MAILBOX_POSTED_AT 72
#define MAILBOX_RETURN 80
#define MAILBOX_WINDOWS 128
#define MAILBOX_KEPT 192
#define MAILBOX_COMMIT 248
#define MAILBOX_ANSWERS 512 /* which is also the top of the stack */
#define MAILBOX_INPUT 0x440
#define MAILBOX_INPUT_MAX 0x2000
#define MAILBOX_OUTPUT 0x2440
#define MAILBOX_OUTPUT_MAX 0x2000

#define MAILBOX_IDLE 0
#define MAILBOX_POSTED 1
#define MAILBOX_ANSWERED 2

/* struct stub_script */
#define SCRIPT_SAVED 0
#define SCRIPT_ENDING 64
#define SCRIPT_MAILBOX 72
#define SCRIPT_CALLS 192
#define SCRIPT_CALL_SIZE 64
#define SCRIPT_CALL_RESULT 56

#define ENDS_IN_REPORT 0
#define ENDS_IN_TRAP 1
#define ENDS_IN_MAILBOX 2

#ifndef __ASSEMBLER__

#include "platform/answers.h"
#include "platform/thread.h"

#include <stdatomic.h>
#include <sys/socket.h>

/* A buffer of the call, in the guest's own memory. */
struct mailbox_window {
	_Atomic uint64_t address, size;
};

/* A compare-and-exchange, which makes an answer of the stub's own take effect. */
struct mailbox_commit {
	_Atomic uint64_t *word;
	uint64_t expected, desired;
};

/* Pages that one guest thread shares with the sentry. A call fits in one cache line. */
struct mailbox {
	_Atomic uint16_t state;
	_Atomic uint16_t number;
	_Atomic uint32_t output_size; /* how much of `output` the stub is to copy to its window */
	_Atomic int64_t result;
	_Atomic uint64_t args[CALL_ARGS];
	_Atomic uint32_t spins; /* how long to wait for an answer; 0 while nobody listens */
	_Atomic uint32_t sentry_cpu; /* where to spin would only keep the sentry waiting */
	_Atomic uint64_t posted_at; /* by the time-stamp counter */
	_Atomic uint64_t return_address;
	_Alignas(64) struct mailbox_window input_window;
	struct mailbox_window output_window;

	/* For guest/answer.c: the registers that C preserves, what it proposes, and its stack. */
	_Alignas(64) struct {
		_Atomic uint64_t rbx, rbp, r12, r13, r14, r15, rsp;
	} kept;
	struct mailbox_commit commit;
	char stack[MAILBOX_ANSWERS - MAILBOX_COMMIT - sizeof(struct mailbox_commit)];
	struct answers answers;

	char input[MAILBOX_INPUT_MAX]; /* a copy of its window */
	char output[MAILBOX_OUTPUT_MAX];
	struct answer_data lent;
};

/* Which argument points to a buffer, which holds its length or -1, and the size of an element,
 * which is 0 for text. Arguments are stored from 1, so that all zeroes is no buffer. */
#define STUB_BUFFER(pointer, length, size) (((pointer) + 1) | ((length) + 1) << 3 | (size) << 6)

struct stub_buffers {
	uint16_t input, output;
};

struct stub_tables {
	uint32_t has_direct_lane;
	uint8_t carried[STUB_CALLS_MAX / 8]; /* a bit for each call */
	struct stub_buffers buffers[STUB_CALLS_MAX];
};

struct stub_script {
	uint64_t saved[8];
	uint64_t ending;
	uint64_t mailbox; /* if not 0, what GS is to be when the script has succeeded */
	struct msghdr message; /* for recvmsg() of loans */
	char control[SCRIPT_CALLS - 80 - sizeof(struct msghdr)];
	struct host_call calls[HOST_CALLS_MAX + HOST_SLOTS + 3]; /* until a negative number */
};

_Static_assert(offsetof(struct mailbox, args) == MAILBOX_ARGS, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, spins) == MAILBOX_SPINS, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, posted_at) == MAILBOX_POSTED_AT, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, input) == MAILBOX_INPUT, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, output) == MAILBOX_OUTPUT, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, return_address) == MAILBOX_RETURN, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, kept) == MAILBOX_KEPT, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, commit) == MAILBOX_COMMIT, "stub.S depends on it");
_Static_assert(offsetof(struct mailbox, answers) == MAILBOX_ANSWERS, "stub.S depends on it");
_Static_assert(sizeof(struct mailbox) <= STUB_MAILBOX_SIZE, "stub.S depends on it");
_Static_assert(offsetof(struct stub_script, ending) == SCRIPT_ENDING, "stub.S depends on it");
_Static_assert(offsetof(struct stub_script, calls) == SCRIPT_CALLS, "stub.S depends on it");
_Static_assert(sizeof(struct host_call) == SCRIPT_CALL_SIZE, "stub.S depends on it");
_Static_assert(sizeof(struct stub_script) <= PAGE_SIZE, "a script has one page");

/* The stub's ELF file, and the labels within it. */
extern const char stub_image[], stub_image_end[], stub_argv[], stub_tables[];
extern const char stub_single[], stub_fix_result[], stub_fix_jump[], stub_script[];
extern const char stub_update_word[];
extern const char stub_enter_frugal[], stub_enter_any[], stub_enter[], stub_stored[], stub_posted[];
extern const char stub_answered[], stub_plain[], stub_saved[], stub_plain_called[];
extern const char stub_keeping[], stub_answering[], stub_commit_tried[], stub_declined[],
	stub_call_end[];

/* Where a label is in a guest. */
static inline uint64_t stub_address(const char *label)
{
	return STUB_BASE + ((uintptr_t)label - (uintptr_t)stub_image);
}

#endif
