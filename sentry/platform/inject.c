/* Host calls that the sentry makes inside a guest's process, through the stub.
 *
 * The guest's other threads run meanwhile and can tamper with a script. They gain only what the
 * filter lets any guest ask from the stub's page, and the use of a file that was lent to their own
 * process. */
#include "base/channel.h"
#include "platform/lanes.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define SCRIPT_ADDRESS (STUB_BASE + STUB_SCRIPT_OFFSET)

/* No file's name. A slot gets its name only when the sentry has filled it: a guest that skipped
 * that step could otherwise pass a file of its own on, as the C library, to a set-user-ID program.
 */
#define LOAN_PENDING (UINT64_MAX - 1)

enum {
	MMAP_FD = 4
};

int host_copy(struct thread *thread, bool write, void *local, uint64_t remote, size_t size)
{
	struct iovec here = { local, size };
	struct iovec there = { (void *)remote, size };
	pid_t tid = thread_host_tid(thread);
	ssize_t done = write ? process_vm_writev(tid, &here, 1, &there, 1, 0)
			     : process_vm_readv(tid, &here, 1, &there, 1, 0);

	return done == (ssize_t)size ? 0 : -EFAULT;
}

/* For a thread that is stopped. */
static struct user_regs_struct stub_regs(const struct thread *thread, const char *label)
{
	struct user_regs_struct regs = thread->regs;

	regs.rip = stub_address(label);
	regs.cs = USER_CODE_SEGMENT;
	regs.eflags &= ~TRAP_FLAG;
	return regs;
}

/* Passes over a late interrupt, and keeps a signal from the host for the next run. */
static int await_stub_stop(struct thread *thread)
{
	for (;;) {
		int status = trace_await_stop(thread);
		siginfo_t info;

		if (status < 0 || trace_stop_kind(status) >= STOP_SYSCALL)
			return status;
		if (trace_stop_kind(status) == STOP_SIGNAL) {
			if (ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info) < 0 ||
			    info.si_code > 0)
				return status;
			thread->signal = info;
			thread->has_signal = true;
		}
		trace_continue(thread, PTRACE_CONT);
	}
}

void inject_start(struct thread *thread, const struct host_call *call)
{
	struct user_regs_struct regs = stub_regs(thread, stub_single);

	regs.rax = call->number;
	regs.rdi = call->args[0];
	regs.rsi = call->args[1];
	regs.rdx = call->args[2];
	regs.r10 = call->args[3];
	regs.r8 = call->args[4];
	regs.r9 = call->args[5];
	trace_resume(thread, &regs, PTRACE_CONT);
}

int inject_call(struct thread *thread, const struct host_call *call)
{
	thread_regs(thread);
	inject_start(thread, call);
	return await_stub_stop(thread);
}

int thread_update_word(struct thread *thread, uint64_t address, struct word_update update,
		       uint32_t *old)
{
	thread_regs(thread);

	struct user_regs_struct regs = stub_regs(thread, stub_update_word);
	regs.rdi = address;
	regs.rsi = update.keep;
	regs.rdx = update.flip;
	regs.r8 = update.add;
	trace_resume(thread, &regs, PTRACE_CONT);
	if (await_stub_stop(thread) != W_STOPCODE(SIGTRAP) ||
	    ptrace(PTRACE_GETREGS, thread->tid, NULL, &regs) < 0)
		return -EFAULT;
	*old = regs.rax;
	return 0;
}

/* Whether the filter has stopped the thread at the start of this call. The stub is untrusted, but
 * the registers at that stop are what the host will use. */
static bool asks_leave_for(struct thread *thread, int status, const struct host_call *call,
			   size_t arg_count)
{
	struct __ptrace_syscall_info info;

	return status >= 0 && trace_event(status) == PTRACE_EVENT_SECCOMP &&
	       ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(info), &info) > 0 &&
	       info.seccomp.nr == (uint64_t)call->number &&
	       memcmp(info.seccomp.args, call->args, arg_count * sizeof(*call->args)) == 0;
}

static long call_with_leave(struct thread *thread, const struct host_call *call)
{
	struct user_regs_struct regs;

	if (asks_leave_for(thread, inject_call(thread, call), call, CALL_ARGS)) {
		trace_continue(thread, PTRACE_CONT);
		if (await_stub_stop(thread) == W_STOPCODE(SIGTRAP) &&
		    ptrace(PTRACE_GETREGS, thread->tid, NULL, &regs) == 0)
			return MAX((long)regs.rax, -ERRNO_MAX);
	}
	thread_kill(thread);
	return -ESRCH;
}

/* Without a listener, loans go through a socket that every guest holds. The filter stops each
 * recvmsg() on it, and only one is let through at a time, with its own message waiting. */
static int lend_by_socket(struct thread *thread)
{
	static struct mutex socket;
	int fds[HOST_SLOTS];

	mutex_lock(&socket);
	for (int slot = 0; slot < HOST_SLOTS; slot++)
		fds[slot] = thread->loans[slot].fd < 0 ? lanes.program : thread->loans[slot].fd;
	channel_send(lanes.loan_sender, "", 1, fds, HOST_SLOTS, MSG_DONTWAIT);
	trace_continue(thread, PTRACE_SYSCALL);

	int status = trace_await_stop(thread);
	channel_receive(lanes.loan_receiver, NULL, 0, NULL, MSG_DONTWAIT);
	mutex_unlock(&socket);
	if (status < 0)
		return status;
	trace_continue(thread, PTRACE_CONT);
	return await_stub_stop(thread);
}

static int run_from_stop(struct thread *thread)
{
	struct user_regs_struct regs = stub_regs(thread, stub_script);

	trace_resume(thread, &regs, PTRACE_CONT);

	int status = await_stub_stop(thread);
	if (thread->loans &&
	    asks_leave_for(thread, status, &(struct host_call){ .number = SYS_recvmsg }, 0))
		status = lend_by_socket(thread);
	return status == W_STOPCODE(SIGTRAP) ? 0 : -ESRCH;
}

static int run_from_stub(struct thread *thread)
{
	long result = thread->result;

	thread_answer(thread, thread->in_mailbox ? STUB_RUN_MAILED_SCRIPT : STUB_RUN_SCRIPT);
	while (thread->scripting && !thread->dead) {
		if (!thread->has_status) {
			thread_await(thread);
			continue;
		}
		/* A signal from the host: let the script end first. */
		trace_await_stop(thread);
		if (ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &thread->signal) < 0 ||
		    thread->signal.si_code > 0)
			return -ESRCH;
		thread->has_signal = true;
		trace_continue(thread, PTRACE_CONT);
	}
	thread->result = result;
	return thread->dead ? -ESRCH : 0;
}

struct plan {
	struct stub_script script;
	size_t count;
	size_t first; /* of the caller's calls */
	bool lends;
};

static void plan_add(struct plan *plan, struct host_call call)
{
	call.result = -ECANCELED;
	plan->script.calls[plan->count++] = call;
}

static void plan_clear_slots(struct plan *plan)
{
	plan_add(plan, (struct host_call){ .number = SYS_close_range,
					   .args = { HOST_SLOT_FIRST, HOST_SLOTS - 1 } });
}

/* Lending costs two trips between sentry and guest, so the first few common files stay for good. */
static int common_fd(const struct host_process *process, uint64_t name, int otherwise)
{
	for (int fd = HOST_SLOTS; fd < STUB_LOAN_FDS; fd++)
		if (process->loans[fd] == name || !process->loans[fd])
			return fd;
	return otherwise;
}

static void plan_loans(struct plan *plan, struct thread *thread, const struct host_loan *loans)
{
	if (!lanes.notify) {
		plan->script.message.msg_control =
			(void *)(SCRIPT_ADDRESS + offsetof(struct stub_script, control));
		plan->script.message.msg_controllen = sizeof(plan->script.control);
		plan_add(plan,
			 (struct host_call){
				 .number = SYS_recvmsg,
				 .args = { STUB_SOCKET_FD,
					   SCRIPT_ADDRESS + offsetof(struct stub_script, message),
					   MSG_DONTWAIT | MSG_CMSG_CLOEXEC } });
		plan->lends = true;
		return;
	}
	for (int slot = 0; slot < HOST_SLOTS; slot++) {
		uint64_t name = loans[slot].name;

		if (loans[slot].fd < 0)
			continue;

		int fd = loans[slot].common ? common_fd(thread->process, name, slot) : slot;
		thread->loan_fds[slot] = fd;
		if (name && name == thread->process->loans[fd])
			continue;
		plan_add(plan, (struct host_call){ .number = STUB_BORROW, .args = { slot } });
		thread->process->loans[fd] = LOAN_PENDING;
		plan->lends |= !name;
	}
}

static int copy_script(struct thread *thread, bool write, struct plan *plan, uint64_t ending)
{
	size_t start = offsetof(struct stub_script, ending);
	size_t size = (char *)&plan->script.calls[plan->count + 1] - (char *)&plan->script.ending;

	if (ending != ENDS_IN_MAILBOX)
		return host_copy(thread, write, &plan->script.ending, SCRIPT_ADDRESS + start, size);
	if (!thread->mailbox)
		return -ESRCH;
	if (write)
		memcpy(thread->mailbox->output + start, &plan->script.ending, size);
	else
		memcpy(&plan->script.ending, thread->mailbox->output + start, size);
	return 0;
}

static int run_plan(struct thread *thread, struct plan *plan, const struct host_loan *loans)
{
	uint64_t ending = thread->in_mailbox ? ENDS_IN_MAILBOX : ENDS_IN_REPORT;

	if (!thread->in_call || !thread->in_stub || thread->stopped || thread->interrupt_sent ||
	    thread->has_status) {
		ending = ENDS_IN_TRAP;
		thread_regs(thread);
	}
	mailbox_flush(thread);
	plan->script.ending = ending;
	plan->script.mailbox = thread->new_mailbox;
	plan->script.calls[plan->count].number = -1;

	int result = copy_script(thread, true, plan, ending);
	if (result == 0) {
		thread->scripting = true;
		thread->loans = loans;
		result = ending == ENDS_IN_TRAP ? run_from_stop(thread) : run_from_stub(thread);
		thread->scripting = false;
		thread->loans = NULL;
	}
	if (result == 0)
		result = copy_script(thread, false, plan, ending);
	if (result < 0)
		thread_kill(thread); /* The guest has broken its stub. */
	return result < 0 ? -ESRCH : 0;
}

/* The first failure, or else the result of the caller's last call. */
static long plan_result(const struct plan *plan, size_t count)
{
	const struct host_call *calls = plan->script.calls;
	size_t last = plan->first + count - 1;

	for (size_t i = 0; i < last; i++)
		if (calls[i].result < 0)
			return MAX(calls[i].result, -ERRNO_MAX);
	return MAX(calls[last].result, -ERRNO_MAX);
}

static long run_script(struct thread *thread, struct host_call *calls, size_t count,
		       const struct host_loan *loans)
{
	struct plan plan;

	memset(&plan, 0, offsetof(struct plan, script.calls));
	plan.count = 0;
	plan.lends = false;
	if (loans)
		plan_loans(&plan, thread, loans);
	plan.first = plan.count;
	for (size_t i = 0; i < count; i++) {
		struct host_call call = calls[i];

		if (loans && lanes.notify && call.number == SYS_mmap &&
		    call.args[MMAP_FD] < HOST_SLOTS)
			call.args[MMAP_FD] = thread->loan_fds[call.args[MMAP_FD]];
		plan_add(&plan, call);
	}
	if (plan.lends)
		plan_clear_slots(&plan);

	long result = run_plan(thread, &plan, loans);
	if (result < 0)
		return result;
	for (size_t i = 0; i < count; i++)
		calls[i].result = plan.script.calls[plan.first + i].result;
	result = plan_result(&plan, count);

	if (plan.lends || (loans && result < 0))
		memset(thread->process->loans, 0,
		       (result < 0 ? STUB_LOAN_FDS : HOST_SLOTS) * sizeof(uint64_t));
	if (plan.lends && result < 0) {
		plan.count = 0;
		plan_clear_slots(&plan);
		run_plan(thread, &plan, NULL);
	}
	return result;
}

long thread_host_calls(struct thread *thread, struct host_call *calls, size_t count,
		       const struct host_loan *loans)
{
	struct host_space *space = thread->process->space;

	if (!count)
		return 0;
	if (count > HOST_CALLS_MAX)
		return -E2BIG;
	if (lanes.restored && count == 1 && calls->number == SYS_mremap)
		return call_with_leave(thread, calls);

	MUTEX_GUARD(&space->script);
	return run_script(thread, calls, count, loans);
}
