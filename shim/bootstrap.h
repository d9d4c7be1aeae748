/* What containerd and the shim tell each other before there is a server to talk to.
 *
 * containerd 2.3 and later write their parameters on the standard input of `start`, and expect a
 * message in return. Earlier ones pass flags and variables, and read the bare address. */
#pragma once

#include "shim/message.h"

/* Returns the parameters on standard input, or NULL if containerd has sent none. */
Wire__BootstrapParams *bootstrap_read(void);

/* Prints the server's address, in the form that goes with `params`, which may be NULL. */
int bootstrap_answer(const Wire__BootstrapParams *params, char *address);

/* Prints the runtime's name, version and features: the answer to -info. */
int bootstrap_describe(void);
