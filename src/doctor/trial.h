/* A sandbox that shows that sandboxes work: it forks, takes a signal, and reads and writes a file.
 */
#pragma once

#include "base/error.h"

/* `flags` are for oci-run, and end with NULL. Paths in them are relative to a temporary folder.
 * The policy file is not read. */
int trial_run(const char *const *flags, struct error *error);
