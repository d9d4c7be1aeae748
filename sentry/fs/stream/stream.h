/* Host descriptors as guest files: the standard streams that a container is started with. */
#pragma once

#include <sys/types.h>

struct file;

/* Wraps a host pipe, socket, terminal, device or regular file. The guest sees a regular file as
 * one, and anything else as a pipe, owned by `uid` and `gid`. Takes over `fd`, even on failure.
 * Descriptors that share an open file on the host may each be wrapped. Stores a new reference. */
int stream_open(int fd, uid_t uid, gid_t gid, struct file **opened);

/* F_GETPIPE_SZ and F_SETPIPE_SZ. -EBADF unless the file is a pipe of the host's. */
int stream_pipe_fcntl(struct file *file, int command, unsigned size);
