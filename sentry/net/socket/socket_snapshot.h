/* Sockets in snapshots. */
#pragma once

#include "kernel/snapshot.h"
#include "net/socket/socket.h"

/* Saves or loads a pointer to a socket, or NULL. Loading takes a reference only with `owned`. The
 * socket is of the right family at once, but its fields may not have been loaded yet. */
void snapshot_socket(struct snapshot *snapshot, struct socket **socket, bool owned);

void snapshot_address(struct snapshot *snapshot, struct socket_address *address);

/* The `snapshot` operation of a socket's file. */
void socket_file_snapshot(struct snapshot *snapshot, struct file *file);
