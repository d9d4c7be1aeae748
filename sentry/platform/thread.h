/* A host thread that runs guest code.
 *
 * One fiber owns each thread, and drives it as a coroutine: thread_run() lets the guest go and
 * returns when it needs the sentry. Between runs the thread is held, in whichever lane brought it,
 * and the rest of these functions work on it. Only the owner may call those that suspend.
 *
 * The host can kill a thread at any moment. Calls then fail with -ESRCH or have no effect, and
 * the next thread_run() gives THREAD_DIED. */
#pragma once

#include "base/macro.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/user.h>

enum {
	CALL_ARGS = 6,
	SYSCALL_INSTRUCTION_SIZE = 2,
	HOST_CALLS_MAX = 48,
	XSTATE_MAX = 16384,
	/* The descriptors through which host calls reach a lent file. */
	HOST_SLOTS = 3,
	HOST_SLOT_FIRST = 0,
};

#define TRAP_FLAG 0x100
#define USER_CODE_SEGMENT 0x33

struct thread;

enum thread_event {
	THREAD_CALLED, /* see thread_call() */
	THREAD_SIGNALLED, /* by a fault, or from the host: see thread_signal() */
	THREAD_INTERRUPTED,
	THREAD_DIED,
};

struct call {
	int64_t number;
	uint64_t args[CALL_ARGS];
	/* Just after the syscall instruction, which for a carried call is the stub's. */
	uint64_t ip;
	uint32_t arch; /* AUDIT_ARCH_X86_64, or the entry is one that the sentry refuses */
};

/* Suspends. A pending call returns what thread_set_result() gave it. */
SUSPENDS enum thread_event thread_run(struct thread *thread);

const struct call *thread_call(const struct thread *thread);
/* Whether the stub has carried it. */
bool thread_call_is_carried(const struct thread *thread);
const siginfo_t *thread_signal(const struct thread *thread);
void thread_set_result(struct thread *thread, long result);

/* Makes the present or next thread_run() return soon. Any fiber may call it. */
void thread_interrupt(struct thread *thread);

/* The guest's registers, to read and to change until the next run. During a call they are those
 * after the syscall instruction, with the number in orig_rax. Suspends; costs a ptrace stop. */
SUSPENDS struct user_regs_struct *thread_regs(struct thread *thread);

/* The floating-point and vector registers, in the XSAVE format of ptrace.
 * thread_set_xstate() gives -EINVAL for an image that the processor would not take. */
size_t thread_xstate_size(void);
SUSPENDS int thread_get_xstate(struct thread *thread, void *xstate);
SUSPENDS int thread_set_xstate(struct thread *thread, const void *xstate);

/* Makes each run end after one instruction, with SIGTRAP. */
void thread_set_stepping(struct thread *thread, bool stepping);

/* Closes the direct and mailbox lanes to this thread, from its next run on. Children inherit it. */
void thread_set_watched(struct thread *thread);

/* Keeps the thread, and those that it clones, to these host CPUs. Returns 0 or a negative errno. */
int thread_set_cpus(struct thread *thread, const void *mask, size_t size);

/* Copies to or from the part of the call's buffers that its lane has carried, and returns how many
 * bytes. With 0, the copy is the host's to make: call thread_settle() on its range first. */
size_t thread_copy_carried(struct thread *thread, bool write, void *local, uint64_t address,
			   size_t size);
void thread_settle(struct thread *thread, bool write, uint64_t address, size_t size);

/* Where to lend what the stub needs for answers of its own (platform/answers.h), or NULL if the
 * thread has no such place now. The data is there whenever the first is, and stays mapped until the
 * thread execs or is freed. */
struct answers *thread_answers(const struct thread *thread);
struct answer_data *thread_answer_data(const struct thread *thread);

/* Ids in the sentry's own pid namespace, for /proc, CPU clocks, affinity and limits. */
pid_t thread_host_pid(const struct thread *thread);
pid_t thread_host_tid(const struct thread *thread);

/* A system call that the sentry makes inside a guest's host process. */
struct host_call {
	int64_t number;
	uint64_t args[CALL_ARGS];
	int64_t result; /* passes through guest memory, so it is not to be trusted */
};

/* A host descriptor for mmap() to reach as HOST_SLOT_FIRST + its index. The guest can map it too.
 */
struct host_loan {
	int fd; /* negative for none */
	/* If not 0, names the file and its access mode: the slot may then stay filled, and a later
	 * loan of the same name costs nothing. */
	uint64_t name;
	bool common; /* it has a name, and nearly every program maps it: it may outlast an exec */
};

/* Makes up to HOST_CALLS_MAX calls in order, and returns the first failure or the last result.
 * `loans` is NULL or has HOST_SLOTS entries. */
SUSPENDS long thread_host_calls(struct thread *thread, struct host_call *calls, size_t count,
				const struct host_loan *loans);

/* Makes a word ((word & keep) ^ flip) + add. */
struct word_update {
	uint32_t keep, flip, add;
};

/* Has the thread do that atomically, and stores the old value. Returns 0 or -EFAULT. */
SUSPENDS int thread_update_word(struct thread *thread, uint64_t address, struct word_update update,
				uint32_t *old);

enum thread_kinship {
	THREAD_FORK, /* a process with a copy of the memory */
	THREAD_VFORK, /* a process that shares the memory */
	THREAD_SIBLING, /* a thread of the same process */
};

/* The child is held with the parent's registers, for its owner to change. */
SUSPENDS int thread_clone(struct thread *parent, enum thread_kinship kinship,
			  struct thread **child);

/* A new process, ready for thread_exec(). */
SUSPENDS int thread_spawn(struct thread **thread);

/* Gives the thread fresh memory and registers. Its siblings must have been freed. Only the
 * stub, the vDSO and a stack remain: `layout` says where. */
struct fresh_layout {
	uint64_t stack_top;
	uint64_t vdso;
};

SUSPENDS int thread_exec(struct thread *thread, struct fresh_layout *layout);

/* Kills the whole host process at once. Any fiber may call it. */
void thread_kill(struct thread *thread);

/* Whether the host has killed its process, perhaps at a memory limit. The host then waits for the
 * memory to be freed, and will pick another victim once the thread has been. */
bool thread_is_lost(const struct thread *thread);

/* Ends a thread whose siblings live on. With `may_keep`, its host thread may wait a moment to be
 * the next that thread_clone() gives, and counts against the limit on pids meanwhile. */
SUSPENDS void thread_free(struct thread *thread, bool may_keep);

/* Whether it was another's before, so that the host has counted CPU time for it already. */
bool thread_is_reused(const struct thread *thread);

/* Its policy or nice value on the host has been changed, which makes it unfit for another. */
void thread_note_rescheduled(struct thread *thread);

/* Ends a process's last thread, and gives what the process used. Returns the signal by which
 * the host had killed it before, or 0. */
SUSPENDS int thread_free_last(struct thread *thread, struct rusage *usage);

/* If the thread is on its way from a patched site to the stub, puts it back at the site. A signal
 * handler may judge by the address, and a snapshot may be restored with other patches or none. */
SUSPENDS void thread_leave_patch(struct thread *thread);

/* Whether the range holds the platform's own pages, which maps should not show. */
bool thread_owns_range(uint64_t start, uint64_t end);
