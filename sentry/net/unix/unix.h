/* UNIX sockets: unix.c has names and connections, unix_transfer.c moves the data, and
 * unix_host.c leads to the host. */
#pragma once

#include "net/socket/socket.h"
#include "vfs/path.h"

struct unix_socket {
	struct socket socket;
	struct socket_address name; /* an accepted socket has its listener's */
	struct path path; /* where it is bound, or zeroed */
	struct hash_link link; /* among the abstract names */
	struct unix_socket *peer; /* owned; it may have closed */
	bool is_hosts; /* it stands for the far end of a connection to the host */

	/* Who connected, or who listens. */
	struct pid *peer_pid;
	struct cred *peer_cred;

	/* Sockets that found this one's queue or backlog full. */
	struct list stalled;
	struct list stalled_link;
	const struct unix_socket *stalled_on; /* only ever compared */
};

static inline struct unix_socket *unix_of(struct socket *socket)
{
	return container_of(socket, struct unix_socket, socket);
}

int unix_create(int type, int protocol, struct socket **socket);

/* Finds the socket at an address, of the same type as `self`. The result is borrowed. */
int unix_find(struct unix_socket *self, struct task *task, const struct socket_address *address,
	      struct unix_socket **found);

/* Gives a socket that passes credentials a name, if it has none. */
int unix_name_if_needed(struct unix_socket *self);

void unix_set_peer(struct unix_socket *self, struct unix_socket *peer);

/* Has `self` woken when `full` has room again, or closes. */
void unix_stall(struct unix_socket *self, struct unix_socket *full);
void unix_wake_stalled(struct unix_socket *self);

/* Takes over a connected socket that has no file, and `fd` from gate_open_socket(), unless it
 * fails. */
int unix_bridge(struct unix_socket *end, int fd);

long unix_send(struct socket *socket, struct message *message);
long unix_receive(struct socket *socket, struct message *message);
unsigned unix_poll(struct socket *socket);
