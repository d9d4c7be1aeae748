#include "process/services.h"

#include <sched.h>
#include <string.h>

#include "ipc/aio.h"
#include "ipc/futex.h"
#include "ipc/sysv.h"
#include "kernel/container_usage.h"
#include "kernel/io_count.h"
#include "kernel/process_timer.h"
#include "kernel/rlimit.h"
#include "kernel/scheduling.h"
#include "kernel/seccomp.h"
#include "kernel/signal.h"
#include "process/ptrace.h"

#define DEFAULT_COREDUMP_FILTER 0x33

void services_init(struct task *task)
{
	scheduling_init(task);
	rlimits_init(task->process);
	task->process->coredump_filter = DEFAULT_COREDUMP_FILTER;
}

void services_apply_limits(struct task *task)
{
	rlimits_apply(task->process);
	if (task->sched.nice > 0)
		scheduling_apply(task);
}

static int process_inherit(struct process *child, const struct process *parent)
{
	memcpy(child->limits, parent->limits, sizeof(child->limits));
	child->undumpable = parent->undumpable;
	child->thp_disabled = parent->thp_disabled;
	child->uses_barriers = parent->uses_barriers;
	child->oom_score_adj = parent->oom_score_adj;
	child->coredump_filter = parent->coredump_filter;
	return cpu_limit_watch(child);
}

int services_clone(struct task *child, struct task *parent, uint64_t flags)
{
	child->personality = parent->personality;
	child->seccomp = seccomp_get(parent->seccomp);
	scheduling_inherit(child, parent);

	int result = flags & CLONE_SYSVSEM ? sem_undo_share(child, parent) : 0;
	if (result < 0 || (flags & CLONE_THREAD))
		return result;
	return process_inherit(child->process, parent->process);
}

void services_exec(struct task *task)
{
	futex_abandon(task);
	task->process->uses_barriers = false;
	process_timers_exec(task->process);
	aio_destroy_all(task->process);
}

static void tell_children_of_death(const struct task *parent)
{
	list_for_each(struct process, child, &parent->process->children, child_link) {
		if (child->parent_task != parent)
			continue;
		list_for_each(struct task, task, &child->tasks, sibling) {
			siginfo_t info =
				signal_from_task(parent, task->parent_death_signal, SI_USER);

			if (info.si_signo != 0 && cred_may_signal(parent->cred, task->cred))
				signal_send_process(child, &info);
		}
	}
}

void services_exit_task(struct task *task)
{
	futex_abandon(task);
	sem_undo_leave(task);
	ptrace_exit(task);
	seccomp_put(TAKE(task->seccomp));
	tell_children_of_death(task);
}

void services_exit_process(struct process *process)
{
	process_timers_free(process);
	aio_destroy_all(process);
	io_count_bequeath(process);
	shm_collect(process->container);
}

void services_count_usage(struct process *process)
{
	int64_t user = rusage_cpu_time(&process->usage).user;

	process->usage.ru_utime = timeval_from_ns(user + process->cpu_offset);
	usage_record_exit(process);
}
