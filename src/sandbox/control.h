/* The callers' end of the warden's control socket. The state folder of each of a sandbox's
 * containers has a link to it.
 *
 * No wait for the warden is without a deadline. When one passes, the error is ERROR_NO_ANSWER and
 * names the request. A warden that has gone gives ERROR_NOT_RUNNING. */
#pragma once

#include "launch/request.h"
#include "protocol/message.h"

#define CONTROL_NEW (-1)

/* Both return a socket or a negative errno. */
int control_listen(const struct sandbox_ref *ref, struct error *error);
int control_connect(const struct sandbox_ref *ref, struct error *error);

/* Makes the sandbox that is reached through the state folder `from` reachable through `to`. */
int control_share(const char *from, const char *to, struct error *error);

/* Starts a request about the container. */
struct message control_request(const struct sandbox_ref *ref, enum message_type type, int value);

/* Sends it, and waits for the answer, which it leaves in the empty `reply`; that may be NULL. */
int control_call(const struct sandbox_ref *ref, int connection, const struct message *request,
		 struct message *reply, struct error *error);

/* The same for a request that the warden of an earlier Picket may not know. */
int control_call_recent(const struct sandbox_ref *ref, int connection,
			const struct message *request, struct message *reply, struct error *error);

/* The two halves of that. After ERROR_NO_ANSWER, control_await() can wait again. */
int control_send(int connection, const struct message *request, struct error *error);
int control_await(const struct sandbox_ref *ref, int connection, enum message_type type,
		  struct message *reply, struct error *error);

/* control_call() for a request with no body. CONTROL_NEW makes a connection for it alone. */
int control_ask(const struct sandbox_ref *ref, int connection, enum message_type type, int value,
		struct message *reply, struct error *error);

/* How long control_await() waits, in nanoseconds, and how it then fails. */
int64_t control_patience(const struct sandbox_ref *ref, enum message_type type);
int control_timed_out(const struct sandbox_ref *ref, enum message_type type, struct error *error);

/* Reads the warden's next message, which may be the last words of one that has exited. */
int control_receive(int connection, struct message *message);

int control_not_running(struct error *error);
