/* The warden's hold on its sentry: the channel, and the power to kill it.
 *
 * The sentry is not trusted. It may answer requests and report what protocol/message.h lists;
 * anything else, or anything malformed, ends it. The warden never blocks on it. */
#pragma once

#include "protocol/message.h"

struct sentry_events {
	/* These three return false if the report makes no sense. */
	bool (*exited)(uint32_t run, int status, struct reader body);
	bool (*limited)(uint32_t run, unsigned limit);
	bool (*holds)(uint32_t run, uint64_t bytes);
	void (*zygote_lost)(void);
	/* The channel has closed, or the sentry has broken the protocol and has been killed. */
	void (*lost)(bool misbehaved);
};

/* Takes the channel of a sentry that has booted. The events run in the loop. */
int sentry_adopt(pid_t pid, int channel, const struct sentry_events *events);

/* Suspends until the answer, which it leaves in the empty `reply`; that may be NULL. Returns the
 * answer's result, ERROR_NOT_RUNNING if the sentry has gone, or ERROR_NO_ANSWER. */
int sentry_call(struct message *request, struct message *reply, int64_t deadline,
		struct error *error);

/* Sends a request without waiting for its answer, and returns its ticket. */
uint32_t sentry_tell(enum message_type type, uint32_t run, int value);

/* The same for one that has a body. */
uint32_t sentry_post(struct message *request);

/* Whether it has answered that request or a later one. It takes them up in order. */
bool sentry_has_heard(uint32_t ticket);

/* Returns a new pidfd of the sentry, or a negative errno. */
int sentry_open_pidfd(void);

/* Returns a descriptor of its root folder, or a negative errno. */
int sentry_open_root(void);

/* The guests die with it. */
void sentry_kill(void);

/* Kills it if need be, waits until it and every guest are gone, and returns its status. */
int sentry_reap(void);

/* Has it pass SIGTERM on to the guests, start no more, and kill them after a moment. */
void sentry_terminate(void);

/* Suspends to ask how many bytes closed sockets have yet to send. 0 if it does not say. */
uint64_t sentry_count_unsent(void);
