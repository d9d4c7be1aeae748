#include "control/guest_call.h"

#include "control/boot.h"
#include "control/guest_run.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "kernel/task.h"

/* Of all the calls of a container that have retired. */
#define RETIRED_OUTPUT_MAX (8 * MIB)
#define LISTING_MAX (8 * MIB)

struct guest_call *guest_call_new(void)
{
	struct guest_call *call = calloc(1, sizeof(*call));

	if (!call || !(call->tally = tally_new())) {
		free(call);
		return NULL;
	}
	call->references = 1;
	call->start_time = clock_now();
	call->expiry = NO_DEADLINE;
	held_init(&call->held);
	return call;
}

void guest_call_put(struct guest_call *call)
{
	if (!call || --call->references)
		return;
	held_close(&call->held);
	transcript_clear(&call->held.transcript);
	tally_put(call->tally);
	buffer_fini(&call->note);
	free(call);
}

static void forget(struct guest_call *call)
{
	list_remove(&call->link);
	guest_call_put(call);
}

void guest_calls_forget(struct member *member)
{
	list_for_each_safe(struct guest_call, call, &member->calls, link)
		forget(call);
}

struct guest_call *guest_call_find(const struct member *member, const char *name,
				   struct error *error)
{
	list_for_each(struct guest_call, call, &member->calls, link)
		if (strcmp(tally_name(call->tally), name) == 0)
			return call;
	error_raise(error, ERROR_NOT_FOUND, "there is no call named %s", name);
	return NULL;
}

static int take_terms(struct guest_call *call, const struct guest_call_request *request,
		      struct streams *streams)
{
	struct call_facts *facts = guest_call_facts(call);

	if (request->terms.time_limit)
		call->expiry = ns_add(clock_now(), (int64_t)MIN(request->terms.time_limit,
								(uint64_t)NO_DEADLINE));
	if (request->note.left) {
		facts->flags |= CALL_NOTED;
		buffer_add(&call->note, request->note.next, request->note.left);
	}
	if (request->terms.has_no_input && !(facts->flags & CALL_ON_TERMINAL))
		held_withhold_input(&call->held, streams, call->run->member->container->mounts);
	return call->note.failed ? -ENOMEM : 0;
}

int guest_call_open(struct guest_run *run, const struct guest_call_request *request,
		    const struct process_numbers *numbers, struct streams *streams,
		    struct error *error)
{
	const struct call_spec *spec = &request->spec;

	if (call_name_check(spec->name, error) < 0)
		return -EINVAL;
	if (guest_call_find(run->member, spec->name, &(struct error){ 0 }))
		return error_raise(error, ERROR_EXISTS, "there is a call named %s already",
				   spec->name);

	struct guest_call *call = run->call = guest_call_new();
	if (!call)
		return -ENOMEM;

	struct call_facts *facts = guest_call_facts(call);

	call->run = run;
	call->number = run->number;
	run->scope->tally = tally_get(call->tally);
	memcpy(facts->name, spec->name, strlen(spec->name));
	facts->timeout = MIN(run->timeout, (uint64_t)INT64_MAX);
	if (!spec->is_held)
		return 0;
	facts->flags = CALL_HELD | (numbers->terminal ? CALL_ON_TERMINAL : 0);
	return held_open(&call->held, streams, run->member->container->mounts, numbers, error)
		       ?: take_terms(call, request, streams);
}

void guest_call_publish(struct guest_call *call)
{
	call->references++;
	call->start_time = clock_now();
	guest_call_facts(call)->pid = call->run->pid->number;
	list_append(&call->run->member->calls, &call->link);
}

static void await_motion(struct guest_call *call)
{
	while (call->held.is_still)
		waitq_wait(&call->held.changed, WAIT_ANY, NO_DEADLINE);
}

static uint64_t time_since_start(const struct guest_call *call)
{
	int64_t elapsed = clock_now() - call->start_time;

	return MAX(elapsed, 0);
}

void guest_call_expire(struct guest_call *call)
{
	await_motion(call);
	call->expiry = NO_DEADLINE;
	if (call->run->exited)
		return;
	guest_call_facts(call)->limits |= CALL_MET_TIMEOUT;
	guest_call_signal(call, SIGKILL);
}

void guest_call_signal(struct guest_call *call, int signo)
{
	struct guest_run *run = call->run;

	if (!run || signo <= 0 || signo > SIGRTMAX)
		return;
	if (run->exited) {
		container_signal(run->member->container, run->scope, signo);
		return;
	}
	if (signo == SIGKILL)
		guest_call_facts(call)->flags |= CALL_KILLED;
	signal_send_from_outside(run->pid->process, signo);
}

bool guest_call_drains(const struct guest_call *call)
{
	const struct call_facts *facts = guest_call_facts(call);

	return !facts->signal && !(facts->flags & CALL_ON_TERMINAL);
}

bool guest_call_has_finished(const struct guest_call *call)
{
	return !tally_is_open(call->tally) &&
	       !(guest_call_drains(call) && held_has_writers(&call->held));
}

int guest_calls_list(const struct member *member, pid_t pid, struct buffer *body,
		     struct error *error)
{
	body->limit = LISTING_MAX;
	list_for_each(struct guest_call, call, &member->calls, link) {
		struct call_facts facts = *guest_call_facts(call);
		bool has_finished = guest_call_has_finished(call);

		if (!(facts.flags & CALL_NOTED) || (pid ? facts.pid != pid : has_finished))
			continue;
		if (tally_is_open(call->tally))
			facts.elapsed = time_since_start(call);
		buffer_add(body, &facts, sizeof(facts));
		buffer_pack_u32(body, has_finished);
		buffer_pack_blob(body, call->note.data, pid ? 0 : call->note.size);
	}
	if (body->failed)
		return error_set(error, -E2BIG, "the list of calls is longer than %zu MiB",
				 LISTING_MAX / MIB);
	return 0;
}

static bool was_cut_off(const struct guest_run *run)
{
	const struct member *member = run->member;

	if (run->is_doomed || !run->signal)
		return false;
	return boot_is_terminated() ||
	       (run->signal == SIGKILL &&
		(member->ended || member->is_doomed || member->container->pids->dying));
}

void guest_call_end(struct guest_call *call)
{
	const struct guest_run *run = call->run;
	struct call_facts *facts = guest_call_facts(call);

	await_motion(call);
	list_for_each(struct process, process, &run->member->container->processes, container_link)
		if (process->scope == run->scope && process_any_task(process))
			tally_count_process(call->tally, process);
	facts->status = run->status;
	facts->signal = run->signal;
	facts->limits |= run->limits_met;
	facts->elapsed = time_since_start(call);
	facts->flags |= CALL_ENDED | (was_cut_off(run) ? CALL_CUT_OFF : 0);
	call->final_output = call->held.transcript.end.bytes + held_count_pending(&call->held);
	waitq_wake(&call->held.changed, WAIT_ANY);

	/* Those that have ended are in the order of their ends. */
	list_remove(&call->link);
	list_append(&run->member->calls, &call->link);
}

/* The oldest go first. One that a client is still reading keeps its output. */
static void trim(struct member *member)
{
	size_t ended = 0, output = 0;

	list_for_each(struct guest_call, call, &member->calls, link) {
		ended += !tally_is_open(call->tally);
		output += call->run ? 0 : call->held.transcript.pieces.capacity;
	}
	list_for_each_safe(struct guest_call, call, &member->calls, link) {
		bool is_surplus = !tally_is_open(call->tally) && ended-- > CALLS_KEPT;

		if (call->run || call->held.is_still)
			continue;
		if (is_surplus || (output > RETIRED_OUTPUT_MAX && call->references == 1)) {
			output -= call->held.transcript.pieces.capacity;
			if (is_surplus)
				forget(call);
			else
				transcript_clear(&call->held.transcript);
		}
	}
}

void guest_call_retire(struct guest_call *call)
{
	struct member *member = call->run->member;
	struct held *held = &call->held;
	/* A process of another call may have been handed a stream, and may never stop writing. */
	uint64_t last = held->transcript.end.bytes + held_count_pending(held);

	while (held->is_still || (held_count_pending(held) && held->transcript.end.bytes < last))
		waitq_wait(&held->changed, WAIT_ANY, NO_DEADLINE);
	held_close(held);
	buffer_fini(&call->note);
	call->run->call = NULL;
	call->run = NULL;
	guest_call_put(call);
	trim(member);
}

void guest_call_describe(const struct guest_call *call, struct buffer *body)
{
	struct call_result result = call->tally->result;

	if (tally_is_open(call->tally))
		result.facts.elapsed = time_since_start(call);
	call_result_pack(body, &result);
}

void guest_calls_note_limits(const struct member *member, uint32_t number, uint32_t limits)
{
	list_for_each(struct guest_call, call, &member->calls, link)
		if (call->number == number)
			guest_call_facts(call)->limits |= limits;
}

void guest_calls_hold_still(struct member *member, bool is_still)
{
	list_for_each(struct guest_call, call, &member->calls, link) {
		call->held.is_still = is_still;
		if (!is_still)
			held_kick(&call->held);
	}
}
