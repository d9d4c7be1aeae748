/* Unix stream sockets, by path. Both return a descriptor that neither blocks nor survives an exec,
 * or a negative errno. */
#pragma once

#define LOCAL_SCHEME "unix://"

/* Where containerd keeps the sockets of its shims. The path is short, as a socket's must be. */
#define LOCAL_FOLDER "/run/containerd/s"

/* For the caller's user alone. Replaces a socket that nobody listens on; else -EADDRINUSE. */
int local_listen(const char *path);

/* `path` may start with LOCAL_SCHEME. */
int local_dial(const char *path);
