/* The sentry's side of a call (protocol/call.h).
 *
 * A call has a run for as long as it has any process. Its first one's exit *ends* it, and fixes its
 * result; its last one's *retires* it, and closes its streams. The container then remembers it
 * until there are CALLS_KEPT newer ones. */
#pragma once

#include "control/held.h"
#include "kernel/tally.h"

struct guest_run;
struct member;

struct guest_call {
	struct list link; /* in member->calls, which has a reference */
	unsigned references;
	uint32_t number; /* its run's; 0 after a restore, until the warden gives it one */
	struct guest_run *run; /* NULL once it has retired */
	struct tally *tally;
	int64_t start_time;
	uint64_t final_output; /* how many bytes it had written when it ended */
	int64_t expiry; /* when the time limit of its terms passes; or NO_DEADLINE */
	struct buffer note;
	struct held held; /* has no streams unless the call is CALL_HELD */
};

static inline struct call_facts *guest_call_facts(const struct guest_call *call)
{
	return &call->tally->result.facts;
}

struct guest_call_request {
	struct call_spec spec;
	bool has_terms;
	struct call_terms terms;
	struct reader note;
};

/* Makes one with no name and no run, or returns NULL. */
struct guest_call *guest_call_new(void);
void guest_call_put(struct guest_call *call);

/* Makes a run that has a scope and no process yet into a call, and opens its streams if those are
 * held. The run has the reference. */
SUSPENDS int guest_call_open(struct guest_run *run, const struct guest_call_request *request,
			     const struct process_numbers *numbers, struct streams *streams,
			     struct error *error);

/* Lets guest_call_find() see it. */
void guest_call_publish(struct guest_call *call);

/* Borrows one of the container's, or returns NULL with ERROR_NOT_FOUND. */
struct guest_call *guest_call_find(const struct member *member, const char *name,
				   struct error *error);

/* What is to be done at its expiry. */
SUSPENDS void guest_call_expire(struct guest_call *call);

/* As CALL_INPUT_SIGNAL asks. Unlike guest_run_signal(), it dooms no descendant. */
void guest_call_signal(struct guest_call *call, int signo);

/* Whether its output counts up to the closing of its pipes, and not only up to its end. */
bool guest_call_drains(const struct guest_call *call);

/* See ATTACH_LISTEN. */
bool guest_call_has_finished(const struct guest_call *call);

/* Appends the reply to MESSAGE_CALL_LIST. */
int guest_calls_list(const struct member *member, pid_t pid, struct buffer *body,
		     struct error *error);

SUSPENDS void guest_call_end(struct guest_call *call);
SUSPENDS void guest_call_retire(struct guest_call *call);

/* Appends its result as it stands. */
void guest_call_describe(const struct guest_call *call, struct buffer *body);

/* Adds limits that the warden has seen the run with this number meet. */
void guest_calls_note_limits(const struct member *member, uint32_t number, uint32_t limits);

/* While they are still, calls move no bytes, and neither end nor retire. */
void guest_calls_hold_still(struct member *member, bool is_still);

void guest_calls_forget(struct member *member);
