/* A client of a held call: see MESSAGE_CALL_ATTACH. Each has a fiber, which ends with its socket.
 */
#pragma once

#include "control/guest_call.h"

/* Takes over `socket`, even on failure. `flags` are enum attach_flag. */
int attachment_start(struct guest_call *call, int socket, unsigned flags, struct error *error);
