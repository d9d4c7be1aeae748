/* The birth, exec and end of host threads. */
#include "platform/filter.h"
#include "platform/lanes.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* Eight zero bytes of the stub's ELF header: an empty string, and an empty list. */
#define STUB_NOTHING (STUB_BASE + offsetof(Elf64_Ehdr, e_shoff))

#define EXIT_PATIENCE (10 * NS_PER_SECOND)

enum {
	FRESH_STACK_WORDS = 16,
	FIRST_AUXV_WORD = 4
};

/* An injected call has ended with no event: it failed, or the guest has broken its stub. */
static int failure_of(struct thread *thread, int status)
{
	struct user_regs_struct regs;

	if (status == W_STOPCODE(SIGTRAP) &&
	    ptrace(PTRACE_GETREGS, thread->tid, NULL, &regs) == 0 &&
	    regs.rax >= (uint64_t)-ERRNO_MAX)
		return (int)regs.rax;
	thread_kill(thread);
	return -ESRCH;
}

static struct host_process *process_for(struct thread *parent, enum thread_kinship kinship,
					pid_t tid)
{
	struct host_process *old = parent->process;

	if (kinship == THREAD_SIBLING) {
		old->references++;
		return old;
	}

	struct host_process *process =
		host_process_new(tid, kinship == THREAD_VFORK ? old->space : NULL);
	if (process)
		memcpy(process->loans, old->loans, sizeof(process->loans));
	return process;
}

static int claim_child(struct thread *parent, enum thread_kinship kinship, struct thread **claimed)
{
	pid_t tid = trace_event_tid(parent->tid);

	if (!tid)
		return -ESRCH;

	struct thread *child = thread_find(tid);
	/* Signal 0 tells a child that has yet to stop from one that was killed and reaped. */
	if (!child && kill(tid, 0) == 0)
		child = thread_new(tid);
	if (!child)
		return -EAGAIN;

	list_remove(&child->trace_link);
	child->process = process_for(parent, kinship, tid);
	if (!child->process) {
		thread_kill(child);
		thread_abandon(child);
		return -ENOMEM;
	}
	*claimed = child;
	return 0;
}

static int clone_on_host(struct thread *parent, enum thread_kinship kinship, struct thread **child)
{
	static const uint64_t flags[] = {
		[THREAD_FORK] = HOST_CLONE_FORK,
		[THREAD_VFORK] = HOST_CLONE_VFORK,
		[THREAD_SIBLING] = HOST_CLONE_THREAD,
	};
	struct host_call call = { .number = SYS_clone, .args = { flags[kinship] } };
	int event = kinship == THREAD_SIBLING ? PTRACE_EVENT_CLONE : PTRACE_EVENT_FORK;
	int status;
	int result;

	trace_begin_clone();
	status = inject_call(parent, &call);
	if (status >= 0 && trace_event(status) == event) {
		parent->inside_host_call = true;
		result = claim_child(parent, kinship, child);
	} else {
		result = failure_of(parent, status);
	}
	trace_end_clone();
	return result;
}

static int make_child(struct thread *parent, enum thread_kinship kinship, struct thread **child)
{
	/* They count against the host's limit on pids. */
	if (kinship != THREAD_SIBLING)
		spares_dismiss();

	int result = clone_on_host(parent, kinship, child);
	if (result < 0)
		return result;
	trace_expect_child(*child);
	trace_await_stop(*child);
	list_remove(&(*child)->trace_link);
	return 0;
}

int thread_clone(struct thread *parent, enum thread_kinship kinship, struct thread **cloned)
{
	/* A copy that was made in the middle of a script could get a mailbox or a loan. */
	AUTO(mutex_unlock)
	UNUSED struct mutex *held =
		kinship != THREAD_SIBLING ? mutex_lock(&parent->process->space->script) : NULL;
	struct thread *child = kinship == THREAD_SIBLING ? spare_take(parent) : NULL;
	bool is_reused = child != NULL;
	int result = child ? 0 : make_child(parent, kinship, &child);

	if (result < 0)
		return result;
	child->is_reused = is_reused;
	child->is_rescheduled = parent->is_rescheduled;
	child->stopped = true;
	child->regs = parent->regs;
	child->watched = parent->watched;
	child->cpus = parent->cpus;
	if (!child->dead)
		mailbox_inherit(child);
	*cloned = child;
	return 0;
}

int thread_spawn(struct thread **thread)
{
	return thread_clone(lanes.zygote, THREAD_FORK, thread);
}

/* The host's stack for the stub holds: argc, argv, envp, the auxiliary vector, and less than a
 * page of strings at its very top. */
static int read_layout(struct thread *thread, struct fresh_layout *layout)
{
	uint64_t words[FRESH_STACK_WORDS + 2 * AT_MINSIGSTKSZ] = { 0 };
	struct iovec local = { words, sizeof(words) };
	struct iovec remote = { (void *)thread->regs.rsp, sizeof(words) };

	/* Whoever shared the old memory could have changed the lists. */
	if (process_vm_readv(thread->tid, &local, 1, &remote, 1, 0) < 0 || words[0] != 1 ||
	    words[3])
		return -ESRCH;

	*layout = (struct fresh_layout){ 0 };
	for (size_t i = FIRST_AUXV_WORD; i + 1 < ARRAY_SIZE(words) && words[i]; i += 2) {
		if (words[i] == AT_SYSINFO_EHDR)
			layout->vdso = words[i + 1];
		if (words[i] == AT_EXECFN)
			layout->stack_top = align_up(words[i + 1], PAGE_SIZE);
	}
	return layout->stack_top ? 0 : -ESRCH;
}

int thread_exec(struct thread *thread, struct fresh_layout *layout)
{
	struct host_process *process = thread->process;
	struct host_space *space = host_space_new();
	struct host_call call = {
		.number = SYS_execveat,
		.args = { STUB_PROGRAM_FD, STUB_NOTHING, stub_address(stub_argv), STUB_NOTHING,
			  AT_EMPTY_PATH },
	};

	if (!space)
		return -ENOMEM;

	int status = inject_call(thread, &call);
	if (status < 0 || trace_event(status) != PTRACE_EVENT_EXEC ||
	    ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->regs) < 0) {
		host_space_put(space);
		return failure_of(thread, status);
	}

	mailbox_release(thread);
	host_space_put(process->space);
	process->space = space;
	memset(process->loans, 0, HOST_SLOTS * sizeof(*process->loans));
	thread->inside_host_call = true;
	return read_layout(thread, layout);
}

/* Its guest has changed the stub, so as to keep a thread that no task stands for. The kill counts
 * as the host's, so that the tasks hear of it even if all of them wait in calls. */
static void kill_lingerer(struct timer *timer)
{
	kill(container_of(timer, struct thread, exit_deadline)->tid, SIGKILL);
}

void thread_dismiss(struct thread *thread)
{
	trace_skip_exit_stop(thread);
	inject_start(thread, &(struct host_call){ .number = SYS_exit });
	trace_expect(thread);
	timer_arm(&thread->exit_deadline, clock_now() + EXIT_PATIENCE, kill_lingerer);
}

/* The host would keep a leader that has exited as a zombie, with no maps for /proc to show.
 * It stays stopped instead, until the process ends or execs. */
void thread_free(struct thread *thread, bool may_keep)
{
	thread_regs(thread);
	if (thread->tid != thread->process->pid && !thread->dead &&
	    !(may_keep && spare_keep(thread)))
		thread_dismiss(thread);
	thread_abandon(thread);
}

bool thread_is_reused(const struct thread *thread)
{
	return thread->is_reused;
}

void thread_note_rescheduled(struct thread *thread)
{
	thread->is_rescheduled = true;
}

int thread_free_last(struct thread *thread, struct rusage *usage)
{
	struct host_process *process = thread->process;
	bool was_dead = process->lost ||
			(!process->killed &&
			 (thread->dead || (thread->stopped && !trace_is_held(thread->tid))));

	trace_skip_exit_stop(thread);
	process->references++;
	thread_kill(thread);
	thread_abandon(thread);
	while (!process->reaped)
		waitq_wait(&process->ended, WAIT_ANY, NO_DEADLINE);

	int signo = was_dead && WIFSIGNALED(process->status) ? WTERMSIG(process->status) : 0;
	*usage = process->usage;
	host_process_put(process);
	return signo;
}
