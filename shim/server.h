/* Accepts containerd's connections, and gives each request a fiber. Nothing belongs to a
 * connection, which is why containerd can restart and carry on. */
#pragma once

#include "base/error.h"

/* Serves the socket at `path` until containerd shuts the shim down, and removes it. */
int server_run(int listener, const char *path, const char *namespace, struct error *error);
