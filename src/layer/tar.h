/* Turns the sentry's stream of changes into an OCI layer. */
#pragma once

#include "base/error.h"

/* Reads the descriptor `stream` to its end record, and writes an uncompressed tar archive to
 * `file`. Says on stderr what a layer cannot hold, and goes on. */
int layer_write(int stream, int file, struct error *error);
