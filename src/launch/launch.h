/* Starts the sentry, in namespaces of its own and with nothing but the grants to see. */
#pragma once

#include "launch/request.h"
#include "protocol/message.h"

/* Sends `boot` and returns once the sentry is confined and ready, with its pid and the warden's end
 * of its channel. A failure leaves no process behind. */
int launch_sentry(const struct sandbox_request *request, const struct message *boot, pid_t *pid,
		  int *channel, struct error *error);
