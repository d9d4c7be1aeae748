#include "kernel/tally.h"

#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "kernel/usage.h"

#include <stdarg.h>
#include <stdio.h>

struct tally *tally_new(void)
{
	/* The operator's exec must work even where guests have used the budget up. */
	struct tally *tally = calloc(1, sizeof(*tally));

	if (tally)
		tally->references = 1;
	return tally;
}

struct tally *tally_get(struct tally *tally)
{
	if (tally)
		tally->references++;
	return tally;
}

void tally_put(struct tally *tally)
{
	if (!tally || --tally->references)
		return;
	charged_free(tally->result.refusals);
	free(tally);
}

const char *tally_name(const struct tally *tally)
{
	return tally ? tally->result.facts.name : NULL;
}

bool tally_is_open(const struct tally *tally)
{
	return tally && !(tally->result.facts.flags & CALL_ENDED);
}

static struct call_refusal *refusal_find(const struct call_result *result, enum refusal_kind kind,
					 const char *target)
{
	for (size_t i = 0; i < result->facts.refusal_count; i++)
		if (result->refusals[i].kind == kind &&
		    strncmp(result->refusals[i].target, target, CALL_TEXT_SIZE - 1) == 0)
			return &result->refusals[i];
	return NULL;
}

bool tally_has_refusal(const struct tally *tally, enum refusal_kind kind, const char *target)
{
	return tally && refusal_find(&tally->result, kind, target);
}

/* A search through a denied tree must leave room for the refusals of other kinds. */
static struct call_refusal *refusal_add(struct call_result *result, enum refusal_kind kind)
{
	size_t count = result->facts.refusal_count, alike = 0;

	for (size_t i = 0; i < count; i++)
		alike += result->refusals[i].kind == kind;
	if (count == CALL_REFUSALS_MAX || alike == CALL_REFUSALS_MAX / 2)
		return NULL;

	struct call_refusal *all = charged_realloc(result->refusals, (count + 1) * sizeof(*all));

	if (!all)
		return NULL;
	result->refusals = all;
	result->facts.refusal_count++;
	all[count] = (struct call_refusal){ .kind = kind };
	return &all[count];
}

void tally_refuse(struct tally *tally, enum refusal_kind kind, const char *target, bool has_fix,
		  const char *format, ...)
{
	if (!tally_is_open(tally))
		return;

	struct call_result *result = &tally->result;
	struct call_refusal *refusal =
		refusal_find(result, kind, target) ?: refusal_add(result, kind);
	va_list arguments;

	if (!refusal)
		result->facts.flags |= CALL_HAS_MORE_REFUSALS;
	if (!refusal || refusal->count++)
		return;
	refusal->has_fix = has_fix;
	memcpy(refusal->target, target, strnlen(target, sizeof(refusal->target) - 1));
	va_start(arguments, format);
	vsnprintf(refusal->advice, sizeof(refusal->advice), format, arguments);
	va_end(arguments);
}

void tally_count_process(struct tally *tally, struct process *process)
{
	if (!tally_is_open(tally))
		return;

	struct call_facts *facts = &tally->result.facts;
	struct task *task = process_any_task(process);
	struct rusage usage = task ? task_usage(task, USAGE_OF_PROCESS) : process->usage;
	struct cpu_time time = rusage_cpu_time(&usage);

	facts->cpu_time += time.user + time.system;
	facts->peak_memory = MAX(facts->peak_memory, (uint64_t)usage.ru_maxrss * KIB);
	if (!task && process->exit_status == SIGKILL)
		facts->flags |= CALL_LOST_PROCESS;
}

void tally_snapshot(struct snapshot *snapshot, struct tally *tally)
{
	struct call_result *result = &tally->result;

	SNAPSHOT_FIELD(snapshot, "call.facts", result->facts);
	if (!snapshot_check(snapshot, call_facts_are_valid(&result->facts), "a call's result"))
		return;

	size_t count = result->facts.refusal_count;

	if (snapshot_is_loading(snapshot) && count) {
		result->refusals = charged_alloc(count * sizeof(*result->refusals));
		if (!snapshot_check_memory(snapshot, result->refusals))
			return;
	}
	for (size_t i = 0; i < count; i++) {
		SNAPSHOT_FIELD(snapshot, "call.refusal", result->refusals[i]);
		snapshot_check(snapshot, call_refusal_is_valid(&result->refusals[i]), "a refusal");
	}
}
