/* The descriptors that a run starts with.
 *
 * A guest never gets a host terminal. It gets one of the sentry's, which is bridged to the host's;
 * so the host's must be raw, and its size is read here and sent in messages. */
#pragma once

#include "launch/describe.h"
#include "protocol/message.h"
#include "sandbox/sandbox.h"

/* Adds the descriptors to `message`, and notes in `setting` what they are. With a terminal, stores
 * in *terminal a descriptor of the host's, for the stand-in; and otherwise -1. */
int console_open(const struct sandbox_io *io, const struct oci_process *process,
		 struct message *message, struct process_setting *setting, int *terminal,
		 struct error *error);
