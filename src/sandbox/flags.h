/* The settings that were on the command line that created a container, as struct settings lists
 * them. An engine repeats them before every later verb, and these tell that from a request. */
#pragma once

#include "sandbox/sandbox.h"

int flags_save(const struct oci_state *state, const struct strv *flags, struct error *error);

/* Fills an empty list. Returns 1, a negative errno, or 0 if there is no record: Picket 0.1 kept
 * none, and it does not outlast a reboot. */
int flags_load(const struct sandbox_host *host, const char *id, struct strv *flags,
	       struct error *error);
