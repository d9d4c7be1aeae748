#include "control/saved_calls.h"

#include "control/guest_call.h"
#include "control/guest_run.h"
#include "kernel/task.h"
#include "process/saved_scope.h"
#include "protocol/status.h"

/* As with its process, a call that has not begun is left out. */
static bool is_saved(const struct guest_call *call)
{
	const struct guest_run *run = call->run;

	return !run || run->exited || !run->pid->process->leader->launch;
}

static void tie_process(struct snapshot *snapshot, void *object)
{
	struct guest_run *run = object;
	struct process *process = run->pid ? run->pid->process : NULL;

	if (!process || process->zombie || process->parent || process->on_exit ||
	    process->scope != run->scope || process == process->pid->space->init) {
		snapshot_check(snapshot, false, "a call's process");
		return;
	}
	process->on_exit = guest_run_exited;
	process->context = run;
}

static void visit_run(struct snapshot *snapshot, struct guest_run *run)
{
	snapshot_scope(snapshot, &run->scope);
	SNAPSHOT_FIELD(snapshot, "run.deadline", run->deadline);
	SNAPSHOT_FIELD(snapshot, "run.limits_met", run->limits_met);
	SNAPSHOT_FIELD(snapshot, "run.status", run->status);
	SNAPSHOT_FIELD(snapshot, "run.signal", run->signal);
	snapshot_bool(snapshot, &run->is_doomed);
	snapshot_bool(snapshot, &run->exited);
	if (!run->exited)
		snapshot_pid(snapshot, &run->pid);
}

static void load_run(struct snapshot *snapshot, struct member *member, struct guest_call *call)
{
	struct guest_run *run = call->run = guest_run_new(member);

	if (!snapshot_check_memory(snapshot, run) || !run)
		return;
	run->call = call;
	call->references++;
	visit_run(snapshot, run);
	if (!snapshot_check(snapshot,
			    run->scope && !run->scope->tally && run->deadline >= 0 &&
				    run->status >= 0 && run->status <= STATUS_MAX &&
				    run->signal >= 0 && run->signal < NSIG &&
				    (run->exited || tally_is_open(call->tally)),
			    "a call's run"))
		return;
	scope_get(run->scope)->tally = tally_get(call->tally);
	if (!run->exited)
		snapshot_later(snapshot, SNAPSHOT_ACTIVATE, tie_process, run);
}

/* The clock may jump before a restore, and that time is not the call's. */
static void visit_terms(struct snapshot *snapshot, struct guest_call *call)
{
	int64_t now = clock_now();
	int64_t left = call->expiry == NO_DEADLINE ? NO_DEADLINE : MAX(call->expiry - now, 0);

	SNAPSHOT_FIELD(snapshot, "call.time_left", left);
	if (snapshot_is_loading(snapshot) &&
	    snapshot_check(snapshot, left >= 0, "a call's time limit"))
		call->expiry = ns_add(now, left);

	size_t size = snapshot_count(snapshot, call->note.size, CALL_NOTE_MAX);

	if (size && snapshot_is_loading(snapshot)) {
		if (!snapshot_check_memory(snapshot, buffer_reserve(&call->note, size)))
			return;
		buffer_commit(&call->note, size);
	}
	if (size)
		snapshot_bytes(snapshot, call->note.data, size);
}

/* Returns whether a run follows. */
static bool visit_call(struct snapshot *snapshot, struct guest_call *call)
{
	bool has_run = call->run;

	tally_snapshot(snapshot, call->tally);
	SNAPSHOT_FIELD(snapshot, "call.start_time", call->start_time);
	SNAPSHOT_FIELD(snapshot, "call.final_output", call->final_output);
	if (snapshot_has(snapshot, "call.terms"))
		visit_terms(snapshot, call);
	held_snapshot(snapshot, &call->held);
	snapshot_bool(snapshot, &has_run);
	return snapshot_check(snapshot,
			      call->start_time >= 0 && (has_run || !tally_is_open(call->tally)),
			      "a call") &&
	       has_run;
}

static void load_call(struct snapshot *snapshot, struct member *member)
{
	struct guest_call *call = guest_call_new();

	if (!snapshot_check_memory(snapshot, call) || !call)
		return;
	list_append(&member->calls, &call->link);
	if (visit_call(snapshot, call))
		load_run(snapshot, member, call);
}

void calls_snapshot(struct snapshot *snapshot, void *context)
{
	struct member *member = context;
	size_t count = 0;

	list_for_each(struct guest_call, call, &member->calls, link)
		count += is_saved(call);
	if (!snapshot_has(snapshot, "calls"))
		return;
	count = snapshot_count(snapshot, count, CALLS_MAX);
	list_for_each(struct guest_call, call, &member->calls, link)
		if (is_saved(call) && visit_call(snapshot, call))
			visit_run(snapshot, call->run);
	while (snapshot_is_loading(snapshot) && !snapshot_has_failed(snapshot) && count--)
		load_call(snapshot, member);
}

int calls_recover(struct member *member, uint32_t number, struct guest_call **recovered)
{
	*recovered = NULL;
	list_for_each(struct guest_call, call, &member->calls, link) {
		if (call->number)
			continue;
		*recovered = call;
		call->number = number;
		if (!call->run)
			return 0;
		call->run->number = call->run->scope->exec_id = number;
		held_start(&call->held);
		return guest_run_watch(call->run);
	}
	return 0;
}
