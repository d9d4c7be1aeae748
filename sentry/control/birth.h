/* How a job gets its process: started afresh, or loaded from a snapshot. */
#pragma once

#include "control/job.h"

/* Both suspend, leave the process held, and set job->pid once there is one, even if they then fail.
 * After a failed restore the sentry can only be shut down. */
SUSPENDS int birth_spawn(struct job *job, const struct job_request *request,
			 const struct streams *streams, struct error *error);
SUSPENDS int birth_restore(struct job *job, const struct job_request *request,
			   const struct streams *streams, struct error *error);
