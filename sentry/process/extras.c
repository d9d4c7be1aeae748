#include "process/extras.h"

#include <sched.h>
#include <string.h>

#include "ipc/aio.h"
#include "ipc/futex.h"
#include "ipc/sysv.h"
#include "kernel/process_timer.h"
#include "kernel/rlimit.h"
#include "kernel/scheduling.h"
#include "kernel/seccomp.h"
#include "kernel/signal.h"
#include "kernel/usage.h"
#include "process/ptrace.h"

#define DEFAULT_COREDUMP_FILTER 0x33

void extras_init(struct task *task)
{
	scheduling_init(task);
	rlimits_init(task->process);
	task->process->extras.coredump_filter = DEFAULT_COREDUMP_FILTER;
}

void extras_apply_limits(struct task *task)
{
	rlimits_apply(task->process);
	if (task->extras.sched.nice > 0)
		scheduling_apply(task);
}

static int process_inherit(struct process *child, const struct process *parent)
{
	const struct process_extras *from = &parent->extras;

	child->extras = (struct process_extras){
		.undumpable = from->undumpable,
		.thp_disabled = from->thp_disabled,
		.oom_score_adj = from->oom_score_adj,
		.coredump_filter = from->coredump_filter,
	};
	memcpy(child->extras.limits, from->limits, sizeof(from->limits));
	return cpu_limit_watch(child);
}

int extras_clone(struct task *child, struct task *parent, uint64_t flags)
{
	child->extras = (struct task_extras){
		.personality = parent->extras.personality,
		.seccomp = seccomp_get(parent->extras.seccomp),
	};
	scheduling_inherit(child, parent);

	int result = flags & CLONE_SYSVSEM ? sem_undo_share(child, parent) : 0;
	if (result < 0 || (flags & CLONE_THREAD))
		return result;
	return process_inherit(child->process, parent->process);
}

void extras_exec(struct task *task)
{
	futex_abandon(task);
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
				signal_from_task(parent, task->extras.parent_death_signal, SI_USER);

			if (info.si_signo != 0 && cred_may_signal(parent->cred, task->cred))
				signal_send_process(child, &info);
		}
	}
}

void extras_exit_task(struct task *task)
{
	futex_abandon(task);
	sem_undo_leave(task);
	ptrace_exit(task);
	seccomp_put(TAKE(task->extras.seccomp));
	tell_children_of_death(task);
}

void extras_exit_process(struct process *process)
{
	process_timers_free(process);
	aio_destroy_all(process);
	usage_record_exit(process);
	shm_collect(process->container);
}
