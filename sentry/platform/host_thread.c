/* The records of host threads, processes and address spaces. */
#include "platform/lanes.h"

#include <stdlib.h>
#include <sys/ptrace.h>

/* More than the kernel allows tasks, to leave room for those that are on their way out. */
enum {
	THREADS_MAX = 32768
};

static struct hash threads;

struct host_space *host_space_new(void)
{
	struct host_space *space = calloc(1, sizeof(*space));

	if (space)
		space->references = 1;
	return space;
}

void host_space_put(struct host_space *space)
{
	if (!space || --space->references)
		return;
	mailboxes_free(space);
	free(space);
}

/* With `space` NULL, the process gets one of its own. */
struct host_process *host_process_new(pid_t pid, struct host_space *space)
{
	struct host_process *process = calloc(1, sizeof(*process));

	if (!process)
		return NULL;
	if (space)
		space->references++;
	else
		space = host_space_new();
	if (!space) {
		free(process);
		return NULL;
	}
	process->references = 1;
	process->pid = pid;
	process->space = space;
	waitq_init(&process->ended);
	return process;
}

void host_process_put(struct host_process *process)
{
	if (!process || --process->references)
		return;
	host_space_put(process->space);
	free(process);
}

struct thread *thread_new(pid_t tid)
{
	struct thread *thread = threads.count < THREADS_MAX ? calloc(1, sizeof(*thread)) : NULL;

	if (thread) {
		thread->tid = tid;
		hash_add(&threads, &thread->link, hash_number(tid));
	}
	return thread;
}

struct thread *thread_find(pid_t tid)
{
	hash_for_each_match(struct thread, thread, &threads, link, hash_number(tid))
		if (thread->tid == tid)
			return thread;
	return NULL;
}

void thread_rename(struct thread *thread, pid_t tid)
{
	hash_remove(&threads, &thread->link);
	thread->tid = tid;
	hash_add(&threads, &thread->link, hash_number(tid));
}

size_t thread_count(void)
{
	return threads.count;
}

static void thread_destroy(struct thread *thread)
{
	host_process_put(thread->process);
	free(thread);
}

void thread_mark_dead(struct thread *thread)
{
	list_remove(&thread->trace_link);
	timer_cancel(&thread->exit_deadline);
	notify_forget(thread);
	mailbox_detach(thread);
	thread->dead = true;
	thread->has_status = false;
	thread_wake_owner(thread);
}

void thread_bury(struct thread *thread)
{
	hash_remove(&threads, &thread->link);
	thread_mark_dead(thread);
	thread->lingers = false;
	if (thread->abandoned)
		thread_destroy(thread);
}

void thread_abandon(struct thread *thread)
{
	mailbox_release(thread);
	thread->abandoned = true;
	if (thread->lingers)
		ptrace(PTRACE_CONT, thread->tid, NULL, NULL);
	else if (thread->dead)
		thread_destroy(thread);
}

bool thread_is_lost(const struct thread *thread)
{
	return thread->process->lost;
}

pid_t thread_host_pid(const struct thread *thread)
{
	return thread->process->pid;
}

/* A dead thread's id may be another's by now. No process has the id that stands in for it. */
pid_t thread_host_tid(const struct thread *thread)
{
	return thread->dead ? INT32_MAX : thread->tid;
}

void thread_kill(struct thread *thread)
{
	struct host_process *process = thread->process;

	if (!process) {
		kill(thread->tid, SIGKILL);
	} else if (!process->killed && !process->reaped) {
		process->killed = true;
		trace_expect(thread);
		kill(process->pid, SIGKILL);
	}
}

bool thread_owns_range(uint64_t start, uint64_t end)
{
	return start >= STUB_BASE && end <= STUB_BASE + STUB_SIZE;
}
