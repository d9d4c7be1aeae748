/* What the warden leaves in a container's state folder for `picket state`: its deadline, and how it
 * ended. It is a file of its own, since state.json belongs to whoever holds the lock. */
#pragma once

#include "warden/run.h"

/* The path of a file in that folder, to be freed; or NULL. */
char *life_path(const struct run *container, const char *name);

/* Call it whenever run->deadline has been armed or cancelled. It ignores an exec. */
void life_record(const struct run *run);

void life_record_end(const struct run *container, int status);

/* The number for a new run. With an audit log that goes on across restarts, so do the numbers. */
uint32_t life_next_number(void);
