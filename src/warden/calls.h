/* The warden's record of each call (protocol/call.h): its name, its result, and who waits for that.
 *
 * Records outlast their runs, up to CALLS_KEPT for each container. When a container ends they go to
 * a file in its state folder, so that a result can be had until it is deleted. */
#pragma once

#include "protocol/call.h"
#include "warden/run.h"

/* A connection that is to get MESSAGE_EXITED, with the result. list_remove() withdraws it. */
struct call_watcher {
	struct list link;
	int socket;
};

/* Takes a name for an exec that the sentry has yet to hear of; ERROR_EXISTS if it is taken. */
int call_reserve(const struct run *run, const char *name, struct error *error);

/* Ends the reservation: with the sentry's description of the call, or with NULL if it failed. */
int call_confirm(const struct run *run, const struct message *reply);

/* Asks the sentry for the calls that it has restored with a container, and makes runs of those that
 * have not ended. Suspends. */
int calls_recover_all(uint32_t container, struct error *error);

/* The rest do nothing for a run that is no call. */

/* Returns NULL for one. */
const char *call_name_of(const struct run *run);

void call_note_limit(const struct run *run, enum call_limit limit);

/* Takes the result that came with the run's exit, and hands it out. False if it is malformed. */
bool call_finish(const struct run *run, struct reader *body);

/* Appends a call's result as it stands. If it has not ended, `watcher` is told when it does. With a
 * `file` that is not -1, which it takes over, the result is written there instead. */
int call_watch(const char *id, const char *name, struct call_watcher *watcher, int file,
	       struct buffer *reply, struct error *error);

/* Ends what is left of a container's calls, and moves their results to its state folder. */
void calls_conclude(const struct run *container);
