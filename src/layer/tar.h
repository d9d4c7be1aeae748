/* Turns a stream of changes into an OCI layer. */
#pragma once

#include "base/error.h"

/* Reads the descriptor `stream` to its end record, and writes an uncompressed tar archive to
 * `file`. Says on stderr what it leaves out, goes on, and then returns LAYER_INCOMPLETE. */
int layer_write(int stream, int file, struct error *error);
