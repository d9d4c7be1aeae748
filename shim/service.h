/* containerd's task service: its methods. */
#pragma once

#include "base/error.h"
#include "shim/message.h"

struct service_call {
	const char *namespace;
	const void *request;
	struct shim_run
		*run; /* the one that the request names; a container's first, if it names none */
	struct buffer reply; /* packed; empty is an Empty */
	bool is_last; /* once the reply has gone, the shim is to exit */
	struct error error;
};

/* Serves one request, and may suspend. -ENOSYS if there is no such method, ERROR_INVALID if the
 * payload is malformed; shim/container.h has the other errors. */
int service_dispatch(struct service_call *call, const Wire__Request *request);
