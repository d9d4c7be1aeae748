#include "protocol/call.h"

#include "base/visible.h"
#include "protocol/limit.h"
#include "protocol/status.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define RESULT_FORMAT 1
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_+-.:" DIGITS

static const char *const refusal_kinds[REFUSAL_KIND_COUNT] = {
	[REFUSAL_NETWORK] = "network", [REFUSAL_PATH] = "path",		  [REFUSAL_EXEC] = "exec",
	[REFUSAL_SYSCALL] = "syscall", [REFUSAL_READ_ONLY] = "read-only",
};

int call_name_check(const char *name, struct error *error)
{
	size_t length = strnlen(name, CALL_NAME_SIZE);

	if (!length || length == CALL_NAME_SIZE || name[strspn(name, NAME_CHARACTERS)] ||
	    name[0] == '-')
		return error_raise(
			error, ERROR_INVALID,
			"a call's name is 1 to %d letters, digits and _+-.: and starts with no dash",
			CALL_NAME_SIZE - 1);
	if (!name[strspn(name, DIGITS)])
		return error_raise(
			error, ERROR_INVALID,
			"a call's name cannot be a number, since the audit log numbers every exec; try step%s",
			name);
	return 0;
}

bool call_facts_are_valid(const struct call_facts *facts)
{
	return call_name_check(facts->name, &(struct error){ 0 }) == 0 && facts->status >= 0 &&
	       facts->status <= STATUS_MAX && facts->signal >= 0 && facts->signal < NSIG &&
	       facts->refusal_count <= CALL_REFUSALS_MAX && facts->elapsed <= INT64_MAX &&
	       facts->timeout <= INT64_MAX;
}

bool call_refusal_is_valid(const struct call_refusal *refusal)
{
	return refusal->kind < REFUSAL_KIND_COUNT && memchr(refusal->target, 0, CALL_TEXT_SIZE) &&
	       memchr(refusal->advice, 0, CALL_TEXT_SIZE);
}

void call_result_pack(struct buffer *body, const struct call_result *result)
{
	buffer_add(body, &result->facts, sizeof(result->facts));
	for (size_t i = 0; i < result->facts.refusal_count; i++)
		buffer_add(body, &result->refusals[i], sizeof(*result->refusals));
}

int call_result_unpack(struct reader *body, struct call_result *result)
{
	struct call_result read = { 0 };

	if (!reader_copy(body, &read.facts, sizeof(read.facts)) ||
	    !call_facts_are_valid(&read.facts))
		return -EBADMSG;

	size_t count = read.facts.refusal_count;

	if (count && !(read.refusals = calloc(count, sizeof(*read.refusals))))
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (!reader_copy(body, &read.refusals[i], sizeof(*read.refusals)) ||
		    !call_refusal_is_valid(&read.refusals[i])) {
			call_result_fini(&read);
			return -EBADMSG;
		}
	}
	call_result_fini(result);
	*result = read;
	return 0;
}

void call_result_fini(struct call_result *result)
{
	free(result->refusals);
	*result = (struct call_result){ 0 };
}

void call_result_cut_off(struct call_result *result)
{
	result->facts.flags |= CALL_ENDED | CALL_CUT_OFF;
	result->facts.status = STATUS_KILLED;
	result->facts.signal = SIGKILL;
}

int call_result_status(const struct call_result *result)
{
	return result->facts.limits & CALL_MET_TIMEOUT ? STATUS_DEADLINE : result->facts.status;
}

/* The host does not say whom it has killed, but a call that has lost no process was not the one. */
static bool met_memory(const struct call_facts *facts)
{
	return (facts->limits & CALL_MET_MEMORY) && (facts->flags & CALL_LOST_PROCESS);
}

const char *call_result_reason(const struct call_result *result)
{
	const struct call_facts *facts = &result->facts;

	if (facts->limits & CALL_MET_TIMEOUT)
		return "timeout";
	if (facts->flags & CALL_CUT_OFF)
		return "sandbox-ended";
	/* A shell passes its child's fate on as a status. */
	if (facts->status == STATUS_KILLED && met_memory(facts) && !(facts->flags & CALL_KILLED))
		return "oom";
	return facts->signal ? "signal" : "exit";
}

static void add_refusal(struct buffer *text, const struct call_refusal *refusal)
{
	buffer_printf(text, "{\"kind\":\"%s\",\"target\":\"", refusal_kinds[refusal->kind]);
	visible_add_json(text, refusal->target);
	buffer_printf(text, "\",\"count\":%" PRIu64 ",\"%s\":\"", refusal->count,
		      refusal->has_fix ? "fix" : "cause");
	visible_add_json(text, refusal->advice);
	buffer_add_text(text, "\"}");
}

static void add_limit(struct buffer *text, bool is_met, const char *name)
{
	if (is_met && !text->failed)
		buffer_printf(text, "%s\"%s\"", text->data[text->size - 1] == '[' ? "" : ",", name);
}

static void add_seconds(struct buffer *text, const char *key, uint64_t time)
{
	buffer_printf(text, ",\"%s\":%" PRIu64 ".%06" PRIu64, key, (uint64_t)(time / NS_PER_SECOND),
		      (uint64_t)(time % NS_PER_SECOND / NS_PER_US));
}

void call_result_format(struct buffer *text, const struct call_result *result)
{
	const struct call_facts *facts = &result->facts;

	buffer_printf(text, "{\"format\":%d,\"call\":\"%s\",\"status\":%d,\"reason\":\"%s\"",
		      RESULT_FORMAT, facts->name, call_result_status(result),
		      call_result_reason(result));
	if (facts->signal)
		buffer_printf(text, ",\"signal\":%d", facts->signal);
	add_seconds(text, "seconds", facts->elapsed);
	add_seconds(text, "cpu_seconds", facts->cpu_time);
	buffer_printf(text, ",\"peak_memory\":%" PRIu64 ",\"refusals\":[", facts->peak_memory);
	for (size_t i = 0; i < facts->refusal_count; i++) {
		buffer_add_text(text, i ? "," : "");
		add_refusal(text, &result->refusals[i]);
	}
	buffer_printf(text, "]%s,\"limits\":[",
		      facts->flags & CALL_HAS_MORE_REFUSALS ? ",\"more_refusals\":true" : "");
	add_limit(text, facts->limits & CALL_MET_TIMEOUT, "timeout");
	add_limit(text, met_memory(facts), "memory");
	for (size_t i = 0; i < ARRAY_SIZE(sentry_limits); i++)
		add_limit(text, facts->limits & (1U << i), sentry_limits[i].name);
	buffer_add_text(text, "]}\n");
}
