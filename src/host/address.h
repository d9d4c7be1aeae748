/* UNIX sockets by path, however long the path is. Both return a close-on-exec socket or a negative
 * errno. */
#pragma once

/* Fails, rather than waits, if the listener's queue stays full. */
int address_connect(const char *path, int type);

/* Listens, without blocking, on a new SOCK_SEQPACKET socket that only its owner can reach. */
int address_listen(const char *path);
