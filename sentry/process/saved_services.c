/* Limits, scheduling, timers and filters in a snapshot. A restored task has a new host thread,
 * whose CPU clock starts again, so what it had used is carried as an offset. */
#include "process/services.h"

#include "ipc/aio.h"
#include "ipc/sysv.h"
#include "kernel/process_timer.h"
#include "kernel/rlimit.h"
#include "kernel/scheduling.h"
#include "kernel/seccomp.h"
#include "kernel/snapshot.h"
#include "kernel/usage.h"
#include "process/filter.h"

/* Low enough that sums of many cannot overflow. */
#define CPU_TIME_MAX (INT64_C(1) << 56)

static void visit_cpu_time(struct snapshot *snapshot, int64_t used, int64_t *offset)
{
	SNAPSHOT_FIELD(snapshot, "task.used", used);
	if (snapshot_check(snapshot, used >= 0 && used < CPU_TIME_MAX, "CPU time") &&
	    snapshot_is_loading(snapshot))
		*offset = used;
}

static void visit_scheduling(struct snapshot *snapshot, struct sched_settings *settings)
{
	SNAPSHOT_FIELD(snapshot, "task.policy", settings->policy);
	SNAPSHOT_FIELD(snapshot, "task.nice", settings->nice);
	SNAPSHOT_FIELD(snapshot, "task.io_priority", settings->io_priority);
	snapshot_bool(snapshot, &settings->reset_on_fork);
	SNAPSHOT_FIELD(snapshot, "task.affinity", settings->affinity);
	SNAPSHOT_FIELD(snapshot, "task.timer_slack", settings->timer_slack);
	SNAPSHOT_FIELD(snapshot, "task.default_timer_slack", settings->default_timer_slack);
	snapshot_check(snapshot,
		       scheduling_priority_max(settings->policy) == 0 &&
			       settings->nice >= NICE_MIN && settings->nice <= NICE_MAX,
		       "scheduling");
}

static void task_resume(struct snapshot *snapshot UNUSED, void *object)
{
	struct task *task = object;

	if (task->state == TASK_DEAD)
		return;
	if (task->sched.nice > 0 || task->sched.policy != 0)
		scheduling_apply(task);
	scheduling_apply_affinity(task);
	filter_watch(task);
}

void services_snapshot_task(struct snapshot *snapshot, struct task *task)
{
	bool loading = snapshot_is_loading(snapshot);

	if (task->tracee)
		snapshot_fail(snapshot, -EBUSY, "process %d is being traced", task_pid(task));

	visit_scheduling(snapshot, &task->sched);
	visit_cpu_time(snapshot, loading ? 0 : task_cpu_total(task), &task->cpu_offset);
	SNAPSHOT_FIELD(snapshot, "task.personality", task->personality);
	SNAPSHOT_FIELD(snapshot, "task.robust_list", task->robust_list);
	SNAPSHOT_FIELD(snapshot, "task.parent_death_signal", task->parent_death_signal);
	snapshot_check(snapshot, (unsigned)task->parent_death_signal <= SIGNAL_COUNT, "signal");
	snapshot_seccomp(snapshot, &task->seccomp);
	sem_undo_snapshot(snapshot, task);
	snapshot_later(snapshot, SNAPSHOT_RESUME, task_resume, task);
}

static void process_resume(struct snapshot *snapshot UNUSED, void *object)
{
	struct process *process = object;

	/* The format has no place for this, and a registration too many harms no program. */
	process->uses_barriers = true;
	rlimits_apply(process);
}

void services_snapshot_process(struct snapshot *snapshot, struct process *process)
{
	bool loading = snapshot_is_loading(snapshot);

	SNAPSHOT_FIELD(snapshot, "process.limits", process->limits);
	visit_cpu_time(snapshot, loading ? 0 : process_cpu_total(process), &process->cpu_offset);
	visit_cpu_time(snapshot, process->cpu_reported.user, &process->cpu_reported.user);
	visit_cpu_time(snapshot, process->cpu_reported.system, &process->cpu_reported.system);
	snapshot_bool(snapshot, &process->undumpable);
	snapshot_bool(snapshot, &process->child_subreaper);
	snapshot_bool(snapshot, &process->thp_disabled);
	SNAPSHOT_FIELD(snapshot, "process.oom_score_adj", process->oom_score_adj);
	SNAPSHOT_FIELD(snapshot, "process.coredump_filter", process->coredump_filter);
	process_timers_snapshot(snapshot, process);
	aio_snapshot(snapshot, process);
	snapshot_later(snapshot, SNAPSHOT_RESUME, process_resume, process);
}
