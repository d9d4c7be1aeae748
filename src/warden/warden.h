/* The warden: the trusted process of a sandbox, outside its walls.
 *
 * It starts the audit writer, the relay and the sentry, serves the control socket, and takes
 * everything down again in one fixed order, whatever ended the sandbox. */
#pragma once

#include "base/error.h"
#include "launch/request.h"

/* Becomes the warden, in a fresh fork of the creator. `connection` will bring the first container,
 * and `caller` is a pidfd of the creator's caller. */
_Noreturn void warden_main(const struct sandbox_request *request, int listener, int connection,
			   int caller);

/* Begins the teardown, once. `reason` is a word for the audit log. */
void warden_finish(int status, const char *reason);

/* Whether the teardown has begun. */
bool warden_is_finishing(void);

/* Its reason, or NULL. */
const char *warden_reason(void);

/* Someone will not wait for a teardown that has begun: unsent TCP data gets only a moment more. */
void warden_hurry(void);

/* Until a container has been started there is no work, and the file of --changes is left alone. */
void warden_note_start(void);

/* The end that is coming is for a restart. */
void warden_note_restart(void);

/* What the first container was made from, with what has been updated since. */
const struct sandbox_request *warden_request(void);

/* `request` must last as long as the warden. */
void warden_replace_request(const struct sandbox_request *request);
