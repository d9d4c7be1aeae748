/* --ask: a program of the operator's decides about destinations that no rule covers. */
#pragma once

#include "launch/request.h"

/* Finds the program, and refuses one that guests could change. */
int ask_open(const struct sandbox_request *request, struct error *error);

/* Returns once there is an answer, or the time for one has passed. If it is yes, the container has
 * `rule` by then. */
SUSPENDS void ask_about(const char *container, const char *rule);

/* Ends a program that is still thinking. */
void ask_close(void);
