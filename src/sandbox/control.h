/* The verbs' end of the warden's control socket. */
#pragma once

#include "protocol/message.h"
#include "sandbox/client.h"

/* Both return a socket or a negative errno; connecting gives -ESRCH if no warden is there. */
int control_listen(const struct sandbox_ref *ref, struct error *error);
int control_connect(const struct sandbox_ref *ref, struct error *error);

/* Starts a request about the container. */
struct message control_request(const struct sandbox_ref *ref, enum message_type type, int value);

/* Sends it, and waits for the answer, which it leaves in the empty `reply`; that may be NULL. */
int control_call(int connection, const struct message *request, struct message *reply,
		 struct error *error);

/* Waits for the warden's next message, which may be the last words of one that has exited. */
int control_receive(int connection, struct message *message);
