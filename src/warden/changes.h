/* --changes: what the overlay holds, as an OCI layer. The sentry writes an untrusted stream, and
 * picket-layer turns it into the archive. */
#pragma once

#include "base/error.h"

/* Makes the file at the start, so that a bad path is known before any work is done. */
int changes_open(const char *path, struct error *error);

/* Suspends until the layer of the first container is in `file`. Shuts the sentry down. */
int changes_export(int file, struct error *error);
