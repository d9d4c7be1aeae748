#include "kernel/lend.h"

#include "kernel/scope.h"
#include "kernel/seccomp.h"
#include "kernel/signal.h"
#include "platform/answers.h"

#include <string.h>
#include <sys/syscall.h>

static bool nothing_judges_the_calls(struct task *task)
{
	static const int answered[] = {
		SYS_getpid,	    SYS_gettid,	      SYS_getuid,
		SYS_geteuid,	    SYS_getgid,	      SYS_getegid,
		SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_read,
		SYS_close,	    SYS_fstat,	      SYS_newfstatat,
		SYS_statx,	    SYS_fcntl,	      SYS_lseek,
		SYS_ioctl,	    SYS_epoll_ctl,    SYS_recvfrom,
		SYS_getdents64,	    SYS_nanosleep,    SYS_clock_nanosleep,
	};

	for (size_t i = 0; i < ARRAY_SIZE(answered); i++)
		if (scope_denies_syscall(task->process->scope, answered[i]) ||
		    !seccomp_always_allows(task->seccomp, answered[i]))
			return false;
	return true;
}

/* A filter is only ever replaced by one that holds it, so its address is not used again. */
struct answers *lend_place(struct task *task)
{
	struct task_loans *loans = &task->loans;

	if (!loans->is_judged || loans->judged_filter != task->seccomp) {
		loans->is_judged = true;
		loans->judged_filter = task->seccomp;
		loans->are_allowed = nothing_judges_the_calls(task);
	}
	return loans->are_allowed && !task->tracee ? thread_answers(task->thread) : NULL;
}

void lend_forbid(struct task *task)
{
	struct answers *answers = task->thread ? thread_answers(task->thread) : NULL;

	if (answers)
		answers->are_allowed = false;
}

/* The guest keeps reading the first words, so a needless store would cost it a cache miss. */
void lend_to_guest(struct task *task)
{
	struct answers *answers = lend_place(task);
	const struct cred *cred = task->cred;
	const struct answer_ids ids = { task_pid(task), task_tid(task), cred->uid,
					cred->euid,	cred->gid,	cred->egid };

	if (!answers) {
		lend_forbid(task);
		return;
	}
	if (memcmp(&answers->ids, &ids, sizeof(ids)) != 0)
		answers->ids = ids;
	if (!answers->are_allowed)
		answers->are_allowed = true;

	/* With a signal pending, a change of the mask may have to deliver it. */
	task->loans.has_mask = !signal_pending_set(task) && !task->signals.has_saved_mask;
	if (task->loans.has_mask)
		atomic_store_explicit(&answers->mask, task->signals.blocked | MASK_IS_LENT,
				      memory_order_release);
}

static struct answers *holder_of_mask(const struct task *task)
{
	return task->loans.has_mask && task->thread ? thread_answers(task->thread) : NULL;
}

uint64_t task_blocked_signals(struct task *task)
{
	struct answers *answers = holder_of_mask(task);

	task->loans.has_mask = false;
	if (answers)
		task->signals.blocked = atomic_exchange(&answers->mask, 0) & ~SIGNALS_UNBLOCKABLE;
	return task->signals.blocked;
}

uint64_t task_peek_blocked_signals(const struct task *task)
{
	const struct answers *answers = holder_of_mask(task);

	return answers ? answers->mask & ~SIGNALS_UNBLOCKABLE : task->signals.blocked;
}

void lend_actions(struct task *task)
{
	struct signal_actions *actions = task->process->signals.actions;
	struct answers *answers = lend_place(task);

	if (!answers)
		return;

	struct answer_data *data = thread_answer_data(task->thread);
	_Static_assert(sizeof(data->actions) == SIGNAL_COUNT * sizeof(*actions->of),
		       "the same layout");
	lend_recall_actions(actions);
	memcpy(data->actions, &actions->of[1], sizeof(data->actions));
	answers->actions_are_lent = true;
	actions->borrower = task;
}

void lend_recall_actions(struct signal_actions *actions)
{
	struct task *borrower = TAKE(actions->borrower);
	struct answers *answers = borrower ? thread_answers(borrower->thread) : NULL;

	if (answers)
		answers->actions_are_lent = false;
}

void lend_recall(struct task *task)
{
	task_blocked_signals(task);
	if (task->process->signals.actions->borrower == task)
		lend_recall_actions(task->process->signals.actions);
}
