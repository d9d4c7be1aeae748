/* Tasks and processes.
 *
 * A task is one guest thread. It has a fiber, which runs the guest, serves its call, delivers its
 * signals and goes round again (process/run.c); only that fiber ends the task. A process is
 * a group of tasks, and outlives them as a zombie until it is reaped. Its leader's struct stays as
 * long, for /proc. process/ has clone, exec, exit and wait.
 *
 * Any suspension may free another task or process. Across one, hold its `struct pid` instead. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "base/timer.h"
#include "base/waitq.h"
#include "kernel/audit.h"
#include "kernel/cred.h"
#include "kernel/pid.h"
#include "kernel/scheduling_state.h"
#include "kernel/signal_state.h"
#include "kernel/uaddr.h"
#include "platform/thread.h"

enum {
	TASK_COMM_SIZE = 16
};

enum task_state {
	TASK_RUNNING,
	TASK_SLEEPING,
	TASK_STOPPED, /* by job control */
	TASK_DEAD, /* `thread`, `mm`, `fds` and `fs` are NULL */
};

/* Nanoseconds. */
struct cpu_time {
	int64_t user, system;
};

/* The read and write calls, and the bytes that they moved. A snapshot does not save them. */
struct io_counts {
	struct io_count {
		uint64_t calls, bytes;
	} read, written;
};

/* What a task's stub may answer by itself: see kernel/lend.h and syscall/ahead.h. */
struct task_loans {
	bool is_judged, are_allowed;
	const struct seccomp_filter *judged_filter; /* only compared */
	bool has_mask;
	struct lent_file *file; /* or NULL */
	int last_opened, last_read; /* descriptors plus 1, if the last call was that */
	int set_fd; /* plus 1: the last that it gave to epoll_ctl() */
	unsigned read_streak; /* how many files in a row it has read as soon as they were open */
};

struct task {
	struct process *process;
	struct list sibling; /* in process->tasks, until it is dead */
	struct pid *pid;
	enum task_state state;
	char comm[TASK_COMM_SIZE];
	int64_t start_time; /* by clock_now() */

	struct cred *cred;
	struct mm *mm;
	struct fdtable *fds;
	struct fs_context *fs;

	struct fiber *fiber;
	struct thread *thread;
	struct call call; /* the one in progress, or the last */
	bool in_guest; /* its fiber is in thread_run() */
	bool in_call;
	bool may_restart; /* the registers may hold a restart code */
	int64_t restart_deadline; /* see task_deadline(); 0 for none */
	struct {
		int64_t deadline, target;
	} real_timeout; /* see copy_deadline_from_guest(); zeroes for none */
	struct buffer copies; /* see guest_copy_find() */
	bool keep_copies;

	struct task_signals signals;
	bool killed; /* must unwind and exit: SIGKILL, or a sibling's exit_group or execve */
	bool attention; /* its waits end, and it passes through signal delivery: task_poke() */
	bool frozen; /* see container_hold() */
	bool has_children; /* some process may name it as `parent_task` */
	int exit_status;
	struct launch *launch; /* set until a process from outside has begun its program */
	uaddr_t clear_tid;
	struct task *vfork_parent; /* waits until this task execs or exits */
	struct task *vfork_child;
	struct list barrier_link; /* these two are kernel/barrier.c's */
	uint64_t barrier_round;

	struct audit_call audit;
	struct task_loans loans;

	/* process/services.h carries the rest through clone, execve and exit. */
	struct sched_settings sched;
	struct cpu_time cpu_reported; /* the last answer, below which no later one may fall */
	int64_t cpu_offset; /* from the host's count, which starts again at a restore */
	uint32_t personality;
	int parent_death_signal;
	uint64_t robust_list; /* guest address of the list's head, or 0 */
	struct sem_undo_list *sem_undo;
	struct seccomp_filter *seccomp; /* the newest filter, or NULL */
	struct tracer *tracer; /* set once this task has traced another */
	struct tracee *tracee; /* set while a guest traces this task */
	struct task *traced_by;
	bool trace_stopped;
	struct io_counts io;
};

/* A child's change that its parent has not yet waited for. */
enum process_news {
	NEWS_NONE,
	NEWS_STOPPED,
	NEWS_CONTINUED,
	NEWS_EXITED,
};

struct process {
	struct pid *pid;
	struct container *container;
	struct list container_link; /* in container->processes, until it is reaped */
	struct scope *scope; /* never NULL */
	struct account *account; /* made on first use */
	struct task *leader; /* never NULL, but may be dead */
	struct list tasks;
	unsigned task_count;

	struct process *parent; /* NULL if it was started from outside */
	struct task *parent_task; /* the parent's task that made or adopted it */
	struct list children;
	struct list child_link;
	struct list news; /* the children that have some */
	struct list news_link;
	enum process_news unreported;
	struct waitq child_changed;

	struct pid *group, *session; /* see process_set_group() */
	struct list group_link, session_link;
	bool has_terminal; /* the session's terminal controls this process too; inherited */
	bool has_execed;

	struct process_signals signals;
	int exit_signal;
	bool exiting; /* its tasks are on their way out */
	struct timer exit_deadline; /* by when they must have gone */
	bool zombie;
	int exit_status; /* as wait() gives it */

	struct rusage usage; /* its own, once it is a zombie */
	struct rusage children_usage; /* of those that it has reaped */

	/* Tells whoever started it from outside. Never suspends. */
	void (*on_exit)(void *context, int status);
	void *context;

	/* process/services.h carries the rest through clone, execve and exit. */
	struct rlimit limits[RLIM_NLIMITS];
	struct process_timers *timers; /* made on first use */
	struct aio_context *aio; /* the first of a list */
	struct cpu_time cpu_reported;
	int64_t cpu_offset;
	bool undumpable;
	bool child_subreaper;
	bool thp_disabled;
	bool uses_barriers; /* it has registered for membarrier() */
	int oom_score_adj;
	uint32_t coredump_filter;
	struct io_counts io; /* with those of its children that have exited */
};

/* The ids that getpid() and gettid() give. */
static inline pid_t task_pid(const struct task *task)
{
	return task->process->pid->number;
}

static inline pid_t task_tid(const struct task *task)
{
	return task->pid->number;
}

static inline struct container *task_container(const struct task *task)
{
	return task->process->container;
}

static inline uint64_t task_rlimit(const struct task *task, int resource)
{
	return task->process->limits[resource].rlim_cur;
}

/* Looks a number up in the viewer's pid space. It gives NULL for none, and may give a dead leader
 * or a zombie. */
struct task *task_find(const struct task *viewer, pid_t tid);

/* A task of the process whose memory and descriptors can be looked at, or NULL. */
struct task *process_any_task(const struct process *process);

/* The task whose fiber is running, or NULL. For code far below a handler that must name its
 * caller in an audit record; anything else takes the task as an argument. */
static inline struct task *task_current(void)
{
	return fiber_local();
}

/* Brings a task to signal delivery soon: ends its wait, or interrupts its guest code. */
void task_poke(struct task *task);

/* Moves a process between groups or sessions. NULL takes it out. */
void process_set_group(struct process *process, struct pid *group);
void process_set_session(struct process *process, struct pid *session);

/* Whether no member has a parent in another group of the same session. */
bool group_is_orphaned(const struct pid *group);
