#include "control/job.h"

#include "control/birth.h"
#include "fs/tty/bridge.h"
#include "kernel/account.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "net/egress/relay.h"
#include "process/spawn.h"
#include "protocol/limit.h"
#include "protocol/message.h"

#include <string.h>

/* How long a terminal's last output may wait for the host to read it. */
#define DRAIN_MAX (5 * NS_PER_SECOND)

/* Buffers come and go all the time, and each report makes the warden rewrite a limit. */
#define HELD_STEP_MIN (2 * MIB)

static struct list jobs = LIST_INIT(jobs);

struct job *job_find(uint32_t run)
{
	list_for_each(struct job, job, &jobs, link)
		if (job->run == run)
			return job;
	return NULL;
}

static struct job *job_of(const struct task *task)
{
	list_for_each(struct job, job, &jobs, link)
		if (!task || job->scope == task->process->scope)
			return job;
	return NULL;
}

void job_report_limit(struct task *task, const char *limit)
{
	struct job *job = job_of(task);

	for (int i = 0; job && i < (int)ARRAY_SIZE(sentry_limits); i++) {
		if (strcmp(limit, sentry_limits[i].name) != 0 || job->limits_met & (1U << i))
			continue;
		job->limits_met |= 1U << i;
		message_send_header(SENTRY_CHANNEL_FD,
				    (struct message_header){ MESSAGE_LIMIT, 0, job->run, i }, 0);
	}
}

void job_report_held(struct container *container)
{
	struct member *member = container->owner;
	uint64_t held = account_held(container->account);
	uint64_t step = MAX(account_step(container), HELD_STEP_MIN);

	member->prepaid = MIN(member->prepaid, held);
	held -= member->prepaid;
	if (!container->limits.memory ||
	    (held < member->reported + step && held + step / 2 >= member->reported))
		return;
	/* Rounded down, so that it comes back to 0. */
	member->reported = held - held % step;
	list_for_each(struct job, job, &jobs, link)
		if (job->is_first && job->member == member)
			message_send_header(
				SENTRY_CHANNEL_FD,
				(struct message_header){ MESSAGE_HELD, 0, job->run,
							 MIN(member->reported / KIB, INT32_MAX) },
				0);
}

static void job_free(struct job *job)
{
	list_remove(&job->link);
	tty_bridge_free(job->terminal);
	pid_put(job->pid);
	if (job->scope)
		scope_put(job->scope);
	member_put(job->member);
	free(job);
}

static void await_exit(struct job *job)
{
	while (!job->exited)
		waitq_wait(&job->changed, WAIT_ANY, NO_DEADLINE);
}

int job_signal(struct job *job, int signo, bool all)
{
	if (signo < 0 || signo > SIGRTMAX)
		return -EINVAL;
	if (job->is_idle && !all && (signo == SIGTERM || signo == SIGINT))
		signo = SIGKILL;
	if (signo == SIGKILL && job->is_first)
		member_resume(job->member);
	if (signo && all)
		container_signal(job->member->container, job->is_first ? NULL : job->scope, signo);
	else if (signo && !job->exited)
		signal_send_from_outside(job->pid->process, signo);
	return 0;
}

static bool has_descendants(const struct job *job)
{
	list_for_each(struct process, process, &job->member->container->processes, container_link)
		if (!process->zombie && scope_is_within(process->scope, job->scope))
			return true;
	return false;
}

/* What an exec has left running is still bound by its deadline. */
static void outlive(struct job *job)
{
	struct member *member = job->member;

	while (!member->ended && has_descendants(job))
		if (!waitq_wait(&member->container->changed, WAIT_ANY, job->deadline)) {
			job_signal(job, SIGKILL, true);
			return;
		}
}

static void end_container(struct member *member)
{
	member->ended = true;
	member_resume(member);
	container_kill(member->container);
}

static void see_out(void *argument)
{
	struct job *job = argument;

	await_exit(job);
	if (job->is_first)
		end_container(job->member);
	if (job->terminal)
		tty_bridge_drain(job->terminal, clock_now() + DRAIN_MAX);
	tty_bridge_free(TAKE(job->terminal));
	list_remove(&job->link);
	message_send_header(SENTRY_CHANNEL_FD,
			    (struct message_header){ MESSAGE_EXITED, 0, job->run, job->status }, 0);
	if (job->deadline)
		outlive(job);
	job_free(job);
}

static int take_scope(struct job *job, const struct scope_spec *spec, struct error *error)
{
	if (job->is_first) {
		job->scope = scope_get(job->member->scope);
		return 0;
	}

	int result = member_narrow(job->member, spec, &job->scope, error);
	if (result == 0)
		job->scope->exec_id = job->run;
	return result;
}

static int bring_to_life(struct job *job, const struct job_request *request, struct error *error)
{
	const struct process_spec *spec = request->process;
	struct streams streams = { 0 };
	int result = take_scope(job, &spec->scope, error);

	result = result
			 ?: streams_open(&streams, job->member->container->mounts, &spec->numbers,
					 request->passed, job->is_first, error);
	job->terminal = streams.terminal;
	result = result
			 ?: (job->is_restored ? birth_restore : birth_spawn)(job, request, &streams,
									     error);
	streams_put_files(&streams);
	if (result == 0 && job->member->ended)
		return error_set(error, -ESRCH, "container not running");
	return result;
}

int job_create(const struct job_request *request, struct error *error)
{
	const struct process_numbers *numbers = &request->process->numbers;

	if ((uint64_t)numbers->fd_count + numbers->cgroup_fd_count > request->passed->count)
		return -EBADMSG;
	if (!request->process->args.count)
		return error_set(error, -EINVAL, "process.args: there is no command");

	struct job *job = calloc(1, sizeof(*job));
	if (!job)
		return -ENOMEM;
	job->run = request->run;
	job->member = member_get(request->member);
	job->is_first = request->container;
	job->is_idle = job->is_first && request->container->numbers.idle_init;
	job->is_restored = job->is_first && request->container->numbers.restored;
	job->timeout = numbers->timeout;
	waitq_init(&job->changed);

	int result = bring_to_life(job, request, error);

	if (result == 0 && fiber_start(see_out, job)) {
		list_append(&jobs, &job->link);
		return 0;
	}
	if (job->pid) {
		job_signal(job, SIGKILL, false);
		await_exit(job);
	}
	job_free(job);
	return result ?: -ENOMEM;
}

int job_start(struct job *job, struct error *error)
{
	uint32_t run = job->run;
	int result = job->task && job->is_first ? relay_prepare(job->task) : 0;

	if (result < 0)
		return error_wrap(error, result, "cannot start the network");
	job = job_find(run);
	if (!job || !job->task)
		return error_set(error, -ESRCH, "container not running");
	if (job->timeout)
		job->deadline =
			ns_add(clock_now(), (int64_t)MIN(job->timeout, (uint64_t)NO_DEADLINE));
	if (job->is_restored)
		container_thaw(job->member->container);
	else
		spawn_start(job->task);
	job->task = NULL;
	return 0;
}
