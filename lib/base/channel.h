/* Messages, with descriptors, over a SOCK_SEQPACKET socket. Whether these block is up to the
 * socket and to `flags` (MSG_DONTWAIT). Neither raises SIGPIPE or returns -EINTR. */
#pragma once

#include "base/macro.h"

#include <sys/types.h>

enum {
	CHANNEL_MAX_FDS = 64
};

struct channel_fds {
	int fds[CHANNEL_MAX_FDS];
	size_t count;
};

/* Closes those not taken with fd_take(). */
void channel_fds_close(struct channel_fds *passed);

static inline void channel_fds_close_auto(struct channel_fds *passed)
{
	channel_fds_close(passed);
}

/* The caller keeps its descriptors. Returns 0 or a negative errno. */
int channel_send(int socket, const void *bytes, size_t size, const int *fds, size_t fd_count,
		 int flags);

/* Returns the size, 0 once the peer is gone, or a negative errno: -EMSGSIZE if the message or
 * its descriptors did not fit. With `passed` NULL, none fit. They arrive close-on-exec. */
ssize_t channel_receive(int socket, void *bytes, size_t capacity, struct channel_fds *passed,
			int flags);
