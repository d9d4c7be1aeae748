/* The value of --socket: HOST_PATH:GUEST_PATH. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* The type of the mount that stands for one. Its source is the guest's path. */
#define HOST_SOCKET_MOUNT "socket"

struct host_socket {
	char host[PATH_MAX], guest[PATH_MAX];
};

int host_socket_parse(const char *text, struct host_socket *out, struct error *error);
