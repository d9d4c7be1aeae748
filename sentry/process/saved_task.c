#include "process/saved_task.h"

#include "kernel/container.h"
#include "kernel/signal_queue.h"
#include "kernel/task_life.h"
#include "kernel/usage.h"
#include "mm/saved.h"
#include "process/saved_scope.h"
#include "process/services.h"
#include "vfs/file_snapshot.h"
#include "vfs/snapshot.h"

/* Ties that can be made only when every process is there. */
struct kinship {
	struct process *process;
	struct task *task;
	struct pid *relative;
};

static void *create_actions(UNUSED struct snapshot *snapshot)
{
	return signal_actions_new(NULL);
}

static void visit_actions(struct snapshot *snapshot, void *object)
{
	struct signal_actions *actions = object;

	SNAPSHOT_FIELD(snapshot, "task.actions", actions->of);
	snapshot_check(snapshot, !actions->of[SIGKILL].handler && !actions->of[SIGSTOP].handler,
		       "signal actions");
}

static void get_actions(void *actions)
{
	((struct signal_actions *)actions)->references++;
}

static void put_actions(void *actions)
{
	signal_actions_put(actions);
}

static const struct snapshot_kind actions_kind = {
	.name = "signal actions",
	.create = create_actions,
	.visit = visit_actions,
	.get = get_actions,
	.put = put_actions,
};

static bool is_signal(int signo)
{
	return signo >= 1 && signo <= SIGNAL_COUNT;
}

static void visit_queue(struct snapshot *snapshot, struct process *process,
			struct signal_queue *queue)
{
	uint64_t pending = queue->pending;
	size_t count = 0;

	list_for_each(struct signal_entry, entry, &queue->entries, link)
		count++;
	count = snapshot_count(snapshot, count, SIZE_MAX);
	list_for_each(struct signal_entry, entry, &queue->entries, link)
		SNAPSHOT_FIELD(snapshot, "task.info", entry->info);
	for (siginfo_t info; snapshot_is_loading(snapshot) && count; count--) {
		SNAPSHOT_FIELD(snapshot, "task.info", info);
		if (snapshot_check(snapshot, is_signal(info.si_signo), "a queued signal") &&
		    !signal_queue_append(process, queue, &info))
			snapshot_check_memory(snapshot, NULL);
	}
	SNAPSHOT_FIELD(snapshot, "task.pending", pending);
	queue->pending |= pending;
}

static void tie_parent(struct snapshot *snapshot, void *object)
{
	AUTO(free) struct kinship *tie = object;
	struct task *parent = tie->relative->task;
	const struct process *above = parent ? parent->process : NULL;

	while (above && above != tie->process)
		above = above->parent;
	if (snapshot_check(snapshot, parent && parent->state != TASK_DEAD && !above,
			   "a process's parent"))
		process_set_parent(tie->process, parent);
}

static void tie_vfork(struct snapshot *snapshot, void *object)
{
	AUTO(free) struct kinship *tie = object;
	struct task *parent = tie->relative->task;

	if (!parent || parent->state == TASK_DEAD || parent->vfork_child || parent == tie->task) {
		snapshot_check(snapshot, false, "a vfork parent");
		return;
	}
	parent->vfork_child = tie->task;
	tie->task->vfork_parent = parent;
}

static void visit_tie(struct snapshot *snapshot, struct kinship tie, const struct task *relative,
		      void (*connect)(struct snapshot *snapshot, void *object))
{
	AUTO(pid_put) struct pid *pid = relative ? pid_get(relative->pid) : NULL;

	snapshot_pid(snapshot, &pid);
	if (!snapshot_is_loading(snapshot) || !pid)
		return;

	struct kinship *kept = malloc(sizeof(*kept));
	if (!snapshot_check_memory(snapshot, kept) || !kept)
		return;
	*kept = tie;
	kept->relative = pid; /* The loader holds it until the end. */
	snapshot_later(snapshot, SNAPSHOT_CONNECT, connect, kept);
}

static void visit_live_task(struct snapshot *snapshot, struct task *task)
{
	struct task_signals *signals = &task->signals;

	snapshot_mm(snapshot, &task->mm);
	snapshot_fdtable(snapshot, &task->fds);
	snapshot_fs_context(snapshot, &task->fs);
	snapshot_check(snapshot, task->mm && task->fds && task->fs, "a task lacks a part");
	SNAPSHOT_FIELD(snapshot, "task.restart_deadline", task->restart_deadline);
	SNAPSHOT_FIELD(snapshot, "task.clear_tid", task->clear_tid);
	snapshot_bool(snapshot, &task->may_restart);
	SNAPSHOT_FIELD(snapshot, "task.blocked", signals->blocked);
	SNAPSHOT_FIELD(snapshot, "task.saved_mask", signals->saved_mask);
	snapshot_bool(snapshot, &signals->has_saved_mask);
	SNAPSHOT_FIELD(snapshot, "task.stack", signals->stack);
	signals->blocked &= ~SIGNALS_UNBLOCKABLE;
	visit_queue(snapshot, task->process, &signals->queue);
	visit_tie(snapshot, (struct kinship){ .task = task }, task->vfork_parent, tie_vfork);
	services_snapshot_task(snapshot, task);
}

static void visit_task(struct snapshot *snapshot, struct task *task)
{
	bool dead = task->state == TASK_DEAD;

	snapshot_text(snapshot, task->comm, sizeof(task->comm));
	SNAPSHOT_FIELD(snapshot, "task.start_time", task->start_time);
	SNAPSHOT_FIELD(snapshot, "task.exit_status", task->exit_status);
	snapshot_bool(snapshot, &dead);
	if (!dead) {
		visit_live_task(snapshot, task);
	} else if (snapshot_is_loading(snapshot) &&
		   snapshot_check(snapshot, task == task->process->leader, "a dead thread")) {
		task->state = TASK_DEAD;
		list_remove(&task->sibling);
		task->process->task_count--;
	}
}

static void visit_process(struct snapshot *snapshot, struct process *process)
{
	struct process_signals *signals = &process->signals;
	uint32_t unreported = process->unreported;

	services_snapshot_process(snapshot, process);
	visit_tie(snapshot, (struct kinship){ .process = process }, process->parent_task,
		  tie_parent);
	SNAPSHOT_FIELD(snapshot, "task.unreported", unreported);
	SNAPSHOT_FIELD(snapshot, "process.exit_signal", process->exit_signal);
	SNAPSHOT_FIELD(snapshot, "process.exit_status", process->exit_status);
	if (!snapshot_is_loading(snapshot))
		process_keep_peak(process);
	SNAPSHOT_FIELD(snapshot, "process.usage", process->usage);
	SNAPSHOT_FIELD(snapshot, "process.children_usage", process->children_usage);
	SNAPSHOT_FIELD(snapshot, "task.stop_signal", signals->stop_signal);
	snapshot_bool(snapshot, &signals->stopped);
	snapshot_bool(snapshot, &process->has_terminal);
	snapshot_bool(snapshot, &process->has_execed);
	visit_queue(snapshot, process, &signals->queue);
	if (snapshot_check(snapshot,
			   unreported <= NEWS_EXITED &&
				   (!signals->stop_signal || is_signal(signals->stop_signal)),
			   "a process's state"))
		process->unreported = unreported;
}

static void save_task(struct snapshot *snapshot, struct task *task)
{
	snapshot_pid(snapshot, &task->pid);
	snapshot_cred(snapshot, &task->cred);
	visit_task(snapshot, task);
}

void process_save(struct snapshot *snapshot, struct process *process)
{
	snapshot_pid(snapshot, &process->pid);
	snapshot_pid(snapshot, &process->group);
	snapshot_pid(snapshot, &process->session);
	snapshot_scope(snapshot, &process->scope);
	snapshot_link(snapshot, &actions_kind, &process->signals.actions);
	visit_process(snapshot, process);

	snapshot_count(snapshot, process->task_count + (process->leader->state == TASK_DEAD),
		       SIZE_MAX);
	save_task(snapshot, process->leader);
	list_for_each(struct task, task, &process->tasks, sibling)
		if (task != process->leader)
			save_task(snapshot, task);
}

static void load_task(struct snapshot *snapshot, struct process *process)
{
	AUTO(pid_put) struct pid *pid = NULL;
	struct cred *cred = NULL;

	snapshot_pid(snapshot, &pid);
	snapshot_cred(snapshot, &cred);
	if (!snapshot_check(snapshot,
			    pid && cred && !pid->task &&
				    pid->process == (process->leader ? NULL : process),
			    "a task's id"))
		return;

	struct task *task = task_new(pid, cred);
	cred_put(cred);
	if (!snapshot_check_memory(snapshot, task))
		return;
	task_publish(task, process);
	visit_task(snapshot, task);
}

struct process *process_load(struct snapshot *snapshot, struct scope *scope)
{
	AUTO(pid_put) struct pid *pid = NULL;
	AUTO(pid_put) struct pid *group = NULL;
	AUTO(pid_put) struct pid *session = NULL;
	struct signal_actions *actions = NULL;
	struct scope *narrowed = NULL;

	snapshot_pid(snapshot, &pid);
	snapshot_pid(snapshot, &group);
	snapshot_pid(snapshot, &session);
	snapshot_scope(snapshot, &narrowed);
	snapshot_link(snapshot, &actions_kind, &actions);
	if (!snapshot_check(snapshot,
			    pid && group && session && actions && !pid->process && !pid->task,
			    "a process's ids"))
		return NULL;

	struct process *process = process_new(pid, narrowed ?: scope, actions);
	if (!snapshot_check_memory(snapshot, process))
		return NULL;
	process_publish(process, snapshot_container(snapshot));
	process_set_group(process, group);
	process_set_session(process, session);
	visit_process(snapshot, process);
	for (size_t count = snapshot_count(snapshot, 0, PID_LIMIT);
	     count && !snapshot_has_failed(snapshot); count--)
		load_task(snapshot, process);

	process->zombie = !process->task_count;
	process->exiting = process->zombie;
	pid->space->living -= process->zombie;
	snapshot_check(snapshot, !process->zombie || !process->timers, "a zombie has timers");
	list_for_each(struct task, task, &process->tasks, sibling)
		snapshot_check(snapshot, task->mm == process_any_task(process)->mm,
			       "a thread's memory");
	return snapshot_check(snapshot,
			      process->leader &&
				      process->zombie == (process->unreported == NEWS_EXITED),
			      "a process's tasks")
		       ? process
		       : NULL;
}
