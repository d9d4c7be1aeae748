#include "process/exec.h"

#include "kernel/container.h"
#include "kernel/identity.h"
#include "kernel/signal.h"
#include "kernel/task_life.h"
#include "kernel/wait.h"
#include "mm/mm.h"
#include "process/load.h"
#include "process/ptrace.h"
#include "process/run.h"
#include "process/services.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/open.h"

#include <poll.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/ptrace.h>

void signal_actions_reset(struct signal_actions *actions)
{
	for (int signo = 1; signo <= SIGNAL_COUNT; signo++) {
		bool ignored = actions->of[signo].handler == (uintptr_t)SIG_IGN;

		actions->of[signo] =
			(struct signal_action){ .handler =
							(uintptr_t)(ignored ? SIG_IGN : SIG_DFL) };
	}
}

static void become_leader(struct task *task)
{
	struct task *old = task->process->leader;
	struct pid *own = task->pid;

	task->pid = old->pid;
	task->pid->task = task;
	task->start_time = old->start_time;
	task->process->leader = task;
	old->pid = own;
	own->task = old;
	task_reap(old);
}

static int end_siblings(struct task *task)
{
	struct process *process = task->process;

	list_for_each(struct task, sibling, &process->tasks, sibling) {
		if (sibling != task) {
			sibling->killed = true;
			task_poke(sibling);
		}
	}
	while (process->task_count > 1 && !task->killed)
		waitq_wait(&process->container->changed, WAIT_ANY, NO_DEADLINE);
	if (task->killed)
		return -ERESTARTNOINTR;
	if (task != process->leader)
		become_leader(task);
	return 0;
}

static int reset_signals(struct task *task)
{
	struct process_signals *signals = &task->process->signals;

	if (signals->actions->references > 1) {
		struct signal_actions *own = signal_actions_new(signals->actions);

		if (!own)
			return -ENOMEM;
		signal_actions_put(signals->actions);
		signals->actions = own;
	}
	signal_actions_reset(signals->actions);
	task->signals.stack = (struct signal_stack){ .flags = SS_DISABLE };
	task->process->exit_signal = SIGCHLD;
	/* The old program must not choose what signal the new one gets. */
	list_for_each(struct process, child, &task->process->children, child_link)
		child->exit_signal = SIGCHLD;
	return 0;
}

/* A program that its user may run but not read keeps its memory to itself too. */
static void take_identity(struct task *task, struct program *program)
{
	task->process->undumpable = program->secure || program->unreadable;
	task_set_cred(task, TAKE(program->cred));
	if (program->secure)
		task->personality &= ~ADDR_NO_RANDOMIZE;
	memcpy(task->comm, program->comm, sizeof(task->comm));
	task->process->has_execed = true;
}

static int replace_memory(struct task *task, const struct program *program,
			  struct fresh_layout *fresh)
{
	struct mm *mm = mm_new();

	if (!mm)
		return -ENOMEM;
	services_exec(task);
	/* The parent may run at once: the stub does not touch the stack that they share. */
	task_leave_memory(task);

	/* From here on, a /proc/PID/mem that was opened before leads nowhere. */
	mm->watched = task->mm->watched;
	mm->exe = file_get(program->main.file);
	mm_put(task->mm);
	task->mm = mm;
	return thread_exec(task->thread, fresh);
}

static int replace_program(struct task *task, struct program *program)
{
	struct fresh_layout fresh;
	int result = fdtable_unshare(&task->fds);

	if (result == 0)
		result = reset_signals(task);
	if (result == 0)
		result = replace_memory(task, program, &fresh);
	if (result < 0)
		return result;
	fdtable_close_on_exec(task->fds);
	take_identity(task, program);
	return program_load(task, program, &fresh);
}

int task_exec(struct task *task, struct program *program)
{
	pid_t old_tid = task_tid(task);

	/* The new credentials were granted to a task with no tracer, and what follows suspends. */
	task->process->undumpable |= program->secure;

	int result = task->killed ? -ERESTARTNOINTR : end_siblings(task);

	if (result < 0)
		return result;
	result = replace_program(task, program);
	if (result < 0)
		process_terminate(task->process, result == -ESRCH ? SIGKILL : SIGSEGV);
	else if (task->tracee)
		ptrace_event(task, PTRACE_EVENT_EXEC, old_tid);
	return result;
}

int task_execve(struct task *task, int dirfd, const char *path, unsigned lookup, uaddr_t argv,
		uaddr_t envp)
{
	AUTO(program_fini) struct program program = { 0 };
	AUTO(file_put) struct file *file = NULL;
	int result = path_open_exec(task, dirfd, path, lookup, &file);

	if (result == 0)
		result = program_copy_strings(&program, task, argv, envp);
	else if (task->keep_copies)
		program_copy_arguments(&program, task, argv);
	if (result == 0)
		result = program_resolve(&program, task, TAKE(file), dirfd, path);
	return result < 0 ? result : task_exec(task, &program);
}
