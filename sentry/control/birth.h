/* How a run gets its process: started afresh, perhaps on a snapshot's files, or loaded from one. */
#pragma once

#include "control/guest_run.h"

/* Both suspend, leave the process held, and set run->pid once there is one, even if they then fail.
 * After a failed restore the sentry can only be shut down. */
SUSPENDS int birth_spawn(struct guest_run *run, const struct guest_run_request *request,
			 const struct streams *streams, struct error *error);
SUSPENDS int birth_restore(struct guest_run *run, const struct guest_run_request *request,
			   const struct streams *streams, struct error *error);
