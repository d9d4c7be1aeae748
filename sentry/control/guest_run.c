#include "control/guest_run.h"

#include "control/birth.h"
#include "control/guest_call.h"
#include "fs/tty/bridge.h"
#include "kernel/account.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "net/egress/relay.h"
#include "process/spawn.h"
#include "protocol/limit.h"
#include "protocol/message.h"
#include "protocol/status.h"

#include <string.h>

/* How long a terminal's last output may wait for the host to read it. */
#define DRAIN_MAX (5 * NS_PER_SECOND)

/* Buffers come and go all the time, and each report makes the warden rewrite a limit. */
#define HELD_STEP_MIN (2 * MIB)

static struct list runs = LIST_INIT(runs);

struct guest_run *guest_run_find(uint32_t number)
{
	list_for_each(struct guest_run, run, &runs, link)
		if (run->number == number)
			return run;
	return NULL;
}

static struct guest_run *guest_run_of(const struct task *task)
{
	list_for_each(struct guest_run, run, &runs, link)
		if (!task || run->scope == task->process->scope)
			return run;
	return NULL;
}

void guest_run_report_limit(struct task *task, const char *limit)
{
	struct guest_run *run = guest_run_of(task);

	for (int i = 0; run && i < (int)ARRAY_SIZE(sentry_limits); i++) {
		if (strcmp(limit, sentry_limits[i].name) != 0 || run->limits_met & (1U << i))
			continue;
		run->limits_met |= 1U << i;
		message_send_header(SENTRY_CHANNEL_FD,
				    (struct message_header){ MESSAGE_LIMIT, 0, run->number, i }, 0);
	}
}

void guest_run_report_held(struct container *container)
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
	list_for_each(struct guest_run, run, &runs, link)
		if (run->is_first && run->member == member)
			message_send_header(
				SENTRY_CHANNEL_FD,
				(struct message_header){ MESSAGE_HELD, 0, run->number,
							 MIN(member->reported / KIB, INT32_MAX) },
				0);
}

static void guest_run_free(struct guest_run *run)
{
	list_remove(&run->link);
	tty_bridge_free(run->terminal);
	guest_call_put(run->call);
	pid_put(run->pid);
	if (run->scope)
		scope_put(run->scope);
	member_put(run->member);
	free(run);
}

void guest_run_exited(void *context, int status)
{
	struct guest_run *run = context;

	run->task = NULL;
	run->exited = true;
	run->status = status_from_wait(status);
	run->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	run->is_doomed |= run->signal && run->signal == run->last_signal;
	waitq_wake(&run->changed, WAIT_ANY);
}

/* Gives what an exec has left running a moment to end by itself. */
static void hasten(struct guest_run *run)
{
	int64_t last_call = clock_now() + GUESTS_GRACE;

	run->deadline = MIN(run->deadline ?: NO_DEADLINE, last_call);
	waitq_wake(&run->member->container->changed, WAIT_ANY);
}

static void note_signal(struct guest_run *run, int signo, bool all)
{
	run->last_signal = signo;
	run->all_had_it = all;
	if (signo == SIGKILL && !run->exited)
		guest_call_facts(run->call)->flags |= CALL_KILLED;
	if (signo != SIGKILL && signo != SIGTERM)
		return;
	run->is_doomed = true;
	if (run->exited)
		hasten(run);
}

static void await_exit(struct guest_run *run)
{
	while (!run->exited) {
		int64_t deadline = run->call ? run->call->expiry : NO_DEADLINE;

		if (clock_now() >= deadline)
			guest_call_expire(run->call);
		else
			waitq_wait(&run->changed, WAIT_ANY, deadline);
	}
}

int guest_run_signal(struct guest_run *run, int signo, bool all)
{
	if (signo < 0 || signo > SIGRTMAX)
		return -EINVAL;
	if (run->is_idle && !all && (signo == SIGTERM || signo == SIGINT))
		signo = SIGKILL;
	if (signo == SIGKILL && run->is_first) {
		run->member->is_doomed = true;
		member_resume(run->member);
	}
	if (signo && run->call)
		note_signal(run, signo, all);
	if (signo && all)
		container_signal(run->member->container, run->is_first ? NULL : run->scope, signo);
	else if (signo && !run->exited)
		signal_send_from_outside(run->pid->process, signo);
	return 0;
}

static bool has_descendants(const struct guest_run *run)
{
	list_for_each(struct process, process, &run->member->container->processes, container_link)
		if (!process->zombie && scope_is_within(process->scope, run->scope))
			return true;
	return false;
}

/* What an exec has left running is still bound by its deadline. */
static void outlive(struct guest_run *run)
{
	struct member *member = run->member;

	while (!member->ended && has_descendants(run)) {
		bool is_late = run->deadline && clock_now() >= run->deadline;

		if (is_late)
			container_signal(member->container, run->scope, SIGKILL);
		waitq_wait(&member->container->changed, WAIT_ANY,
			   is_late || !run->deadline ? NO_DEADLINE : run->deadline);
	}
}

static void end_descendants(struct guest_run *run)
{
	if (!run->all_had_it || run->last_signal != SIGTERM)
		container_signal(run->member->container, run->scope, SIGTERM);
	hasten(run);
	outlive(run);
}

static void end_container(struct member *member)
{
	member->ended = true;
	member_resume(member);
	container_kill(member->container);
}

static void report_exit(const struct guest_run *run)
{
	AUTO(message_release)
	struct message report = { .header = { MESSAGE_EXITED, 0, run->number, run->status } };

	buffer_pack_u32(&report.body, run->signal);
	if (run->call)
		guest_call_describe(run->call, &report.body);
	/* The warden would wait for ever. */
	if (message_send(SENTRY_CHANNEL_FD, &report, 0) < 0)
		_exit(EXIT_FAILURE);
}

static void see_to_end(struct guest_run *run)
{
	await_exit(run);
	if (run->is_first)
		end_container(run->member);
	if (run->is_doomed)
		end_descendants(run);
	if (run->terminal)
		tty_bridge_drain(run->terminal, clock_now() + DRAIN_MAX);
	tty_bridge_free(TAKE(run->terminal));
	if (run->call)
		guest_call_end(run->call);
	list_remove(&run->link);
	report_exit(run);
}

static void see_out(void *argument)
{
	struct guest_run *run = argument;

	if (list_is_linked(&run->link))
		see_to_end(run);
	if (run->deadline || run->call)
		outlive(run);
	if (run->call)
		guest_call_retire(run->call);
	guest_run_free(run);
}

struct guest_run *guest_run_new(struct member *member)
{
	struct guest_run *run = calloc(1, sizeof(*run));

	if (!run)
		return NULL;
	run->member = member_get(member);
	waitq_init(&run->changed);
	return run;
}

/* A call may have ended before its snapshot, and left processes behind. */
int guest_run_watch(struct guest_run *run)
{
	if (!fiber_start(see_out, run))
		return -ENOMEM;
	if (!run->call || tally_is_open(run->call->tally))
		list_append(&runs, &run->link);
	return 0;
}

static int take_scope(struct guest_run *run, const struct scope_spec *spec, struct error *error)
{
	if (run->is_first) {
		run->scope = scope_get(run->member->scope);
		return 0;
	}

	int result = member_narrow(run->member, spec, &run->scope, error);
	if (result == 0)
		run->scope->exec_id = run->number;
	return result;
}

static int bring_to_life(struct guest_run *run, const struct guest_run_request *request,
			 struct error *error)
{
	const struct process_spec *spec = request->process;
	struct streams streams = { 0 };
	int result = take_scope(run, &spec->scope, error);

	if (result == 0 && request->call)
		result = guest_call_open(run, request->call, &spec->numbers, &streams, error);
	if (result == 0 && !streams.count)
		result = streams_open(&streams, run->member->container->mounts, &spec->numbers,
				      request->passed, run->is_first, error);
	run->terminal = streams.terminal;
	result = result
			 ?: (run->is_restored ? birth_restore : birth_spawn)(run, request, &streams,
									     error);
	streams_put_files(&streams);
	if (result == 0 && run->member->ended)
		return error_set(error, -ESRCH, "container not running");
	return result;
}

int guest_run_create(const struct guest_run_request *request, struct error *error)
{
	const struct process_numbers *numbers = &request->process->numbers;

	if ((uint64_t)numbers->fd_count + numbers->cgroup_fd_count > request->passed->count)
		return -EBADMSG;
	if (!request->process->args.count)
		return error_set(error, -EINVAL, "process.args: there is no command");

	struct guest_run *run = guest_run_new(request->member);
	if (!run)
		return -ENOMEM;
	run->number = request->number;
	run->is_first = request->container;
	run->is_idle = run->is_first && request->container->numbers.idle_init;
	run->is_restored = run->is_first && request->container->numbers.restored == RESTORE_ALL;
	run->timeout = numbers->timeout;

	int result = bring_to_life(run, request, error) ?: guest_run_watch(run);

	if (result == 0 && run->call) {
		guest_call_publish(run->call);
		guest_call_describe(run->call, request->description);
	}
	if (result == 0)
		return 0;
	if (run->pid) {
		guest_run_signal(run, SIGKILL, false);
		await_exit(run);
	}
	guest_run_free(run);
	return result;
}

int guest_run_start(struct guest_run *run, struct error *error)
{
	uint32_t number = run->number;
	int result = run->task && run->is_first ? relay_prepare(run->task) : 0;

	if (result < 0)
		return error_wrap(error, result, "cannot start the network");
	run = guest_run_find(number);
	if (!run || !run->task)
		return error_set(error, -ESRCH, "container not running");
	if (run->timeout)
		run->deadline =
			ns_add(clock_now(), (int64_t)MIN(run->timeout, (uint64_t)NO_DEADLINE));
	if (run->is_restored)
		container_thaw(run->member->container);
	else
		spawn_start(run->task);
	run->task = NULL;
	return 0;
}
