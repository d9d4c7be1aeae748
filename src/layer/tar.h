/* Turns a stream of changes into an OCI layer. */
#pragma once

#include "base/error.h"

/* Reads the descriptor `stream` to its end record, and writes an uncompressed tar archive to
 * `file`. Says on stderr what it leaves out, goes on, and then returns LAYER_INCOMPLETE. Without
 * `is_layer`, a name that would delete another file in a layer is written like any other. */
int layer_write(int stream, int file, bool is_layer, struct error *error);
