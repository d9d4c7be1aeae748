/* What a call (protocol/call.h) has used and been refused, so far. Its scope has a reference, and
 * so has any traffic that it began. Every function but the first takes NULL, which is the tally of
 * a process that belongs to no call. */
#pragma once

#include "protocol/call.h"

struct process;
struct snapshot;

struct tally {
	unsigned references;
	struct call_result result; /* the refusals are charged */
};

/* NULL when memory is short. */
struct tally *tally_new(void);
struct tally *tally_get(struct tally *tally);
void tally_put(struct tally *tally);

/* The call's name, or NULL. */
const char *tally_name(const struct tally *tally);

/* Whether it still counts: a result does not change once the call has ended. */
bool tally_is_open(const struct tally *tally);

/* Counts a refusal. The format gives its fix, or without `has_fix` why there is none. */
void tally_refuse(struct tally *tally, enum refusal_kind kind, const char *target, bool has_fix,
		  const char *format, ...) PRINTF(5, 6);

bool tally_has_refusal(const struct tally *tally, enum refusal_kind kind, const char *target);

/* Adds what a process has used: once, as it exits or when the call ends before it. */
void tally_count_process(struct tally *tally, struct process *process);

void tally_snapshot(struct snapshot *snapshot, struct tally *tally);
