#include "process/wait.h"

#include "kernel/signal.h"
#include "kernel/task_life.h"
#include "kernel/wait.h"
#include "process/ptrace.h"

#include <sys/time.h>

enum {
	STATUS_CONTINUED = 0xffff
};

int wait_status_of(const siginfo_t *info)
{
	switch (info->si_code) {
	case CLD_EXITED:
		return W_EXITCODE(info->si_status, 0);
	case CLD_KILLED:
		return info->si_status;
	case CLD_DUMPED:
		return info->si_status | WCOREFLAG;
	case CLD_CONTINUED:
		return STATUS_CONTINUED;
	default:
		return W_STOPCODE(info->si_status);
	}
}

static void usage_add(struct rusage *sum, const struct rusage *part)
{
	timeradd(&sum->ru_utime, &part->ru_utime, &sum->ru_utime);
	timeradd(&sum->ru_stime, &part->ru_stime, &sum->ru_stime);
	sum->ru_maxrss = MAX(sum->ru_maxrss, part->ru_maxrss);
	sum->ru_minflt += part->ru_minflt;
	sum->ru_majflt += part->ru_majflt;
	sum->ru_inblock += part->ru_inblock;
	sum->ru_oublock += part->ru_oublock;
	sum->ru_nvcsw += part->ru_nvcsw;
	sum->ru_nivcsw += part->ru_nivcsw;
}

static bool is_named(const struct task *candidate, void *context)
{
	const struct wait_request *request = context;

	if (request->which == WAIT_FOR_ANY)
		return true;
	return request->pid ==
	       (request->which == WAIT_FOR_PID ? candidate->pid : candidate->process->group);
}

static bool is_eligible(const struct task *task, const struct wait_request *request,
			const struct process *child)
{
	bool is_clone = child->exit_signal != SIGCHLD;

	if (child->parent != task->process || !is_named(child->leader, (void *)request))
		return false;
	if ((request->options & __WNOTHREAD) && child->parent_task != task)
		return false;
	return (request->options & __WALL) || is_clone == ((request->options & __WCLONE) != 0);
}

static bool has_wanted_news(const struct task *task, const struct wait_request *request,
			    const struct process *child)
{
	static const unsigned option_for[] = {
		[NEWS_STOPPED] = WSTOPPED,
		[NEWS_CONTINUED] = WCONTINUED,
		[NEWS_EXITED] = WEXITED,
	};

	return (request->options & option_for[child->unreported]) &&
	       is_eligible(task, request, child);
}

/* Returns a child with news, or NULL and whether any child might have some later. */
static struct process *find_child(struct task *task, const struct wait_request *request,
				  bool *hopeful)
{
	if (request->which == WAIT_FOR_PID) {
		struct process *child = request->pid ? request->pid->process : NULL;

		*hopeful = child && !child->zombie && is_eligible(task, request, child);
		return child && has_wanted_news(task, request, child) ? child : NULL;
	}
	list_for_each(struct process, child, &task->process->news, news_link)
		if (has_wanted_news(task, request, child))
			return child;

	*hopeful = false;
	list_for_each(struct process, child, &task->process->children, child_link) {
		*hopeful = !child->zombie && is_eligible(task, request, child);
		if (*hopeful)
			break;
	}
	return NULL;
}

static void take_news(struct process *child, unsigned options, struct wait_report *report)
{
	report->info = process_news_info(child, child->unreported);
	report->usage = child->usage;
	usage_add(&report->usage, &child->children_usage);
	if (options & WNOWAIT)
		return;
	child->unreported = NEWS_NONE;
	list_remove(&child->news_link);
	if (child->zombie) {
		usage_add(&child->parent->children_usage, &report->usage);
		process_reap(child);
	}
}

int wait_for_child(struct task *task, const struct wait_request *request,
		   struct wait_report *report)
{
	AUTO(pid_put) UNUSED struct pid *held = pid_get(request->pid);

	*report = (struct wait_report){ 0 };
	for (;;) {
		int traced = ptrace_wait(task, is_named, (void *)request,
					 !(request->options & WNOWAIT), &report->info);
		bool hopeful;

		if (traced > 0)
			return 0;

		struct process *child = find_child(task, request, &hopeful);
		if (child) {
			take_news(child, request->options, report);
			return 0;
		}
		if (!hopeful && traced < 0)
			return -ECHILD;
		if (request->options & WNOHANG)
			return 0;

		int result = task_wait(task, &task->process->child_changed, WAIT_ANY, NO_DEADLINE);
		if (result < 0)
			return result;
	}
}
