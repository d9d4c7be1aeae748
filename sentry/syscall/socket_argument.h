/* The arguments that socket calls share. */
#pragma once

#include "net/socket/socket.h"

/* Stores a new reference in *file, even on failure: `AUTO(file_put) struct file *file = NULL`.
 * Returns 0, -EBADF or -ENOTSOCK. */
int socket_from_fd(struct task *task, int fd, struct file **file, struct socket **socket);

int address_from_guest(struct task *task, uaddr_t from, int size, struct socket_address *address);

/* Writes as much as the socklen_t at `size` has room for, and the whole length there. */
int address_to_guest(struct task *task, const struct socket_address *address, uaddr_t to,
		     uaddr_t size);
