/* Changing a running container's rules, secrets and deadline. Only a caller at the control socket
 * can ask for it: the sentry has no such request. */
#pragma once

#include "warden/run.h"

/* Answers MESSAGE_AMEND, and may suspend. `warnings` gets a string for each thing that the caller
 * should know. */
int amend(struct run *container, struct reader *body, const struct channel_fds *values,
	  struct buffer *warnings, struct error *error);

/* Records limits that the container's cgroup has been given, and keeps them for a restart. `rest`
 * is what follows them in MESSAGE_UPDATE. */
int amend_limits(struct run *container, const struct limits_spec *limits, struct reader *rest,
		 struct error *error);

/* Puts a newly published port in the audit log. */
void amend_record_port(const struct run *container, const char *port);
