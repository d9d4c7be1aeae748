/* The socket layer: what all families share.
 *
 * A socket is made by socket() or by a connection that arrives at a listener, and belongs to its
 * file, or to that listener until it is accepted. Closing it ends its life; references only keep
 * its memory, for peers and parcels that still point at it.
 *
 * A family's `send` and `receive` make one attempt and never wait. This layer does the waiting,
 * the timeouts, the partial transfers and SIGPIPE, once for all of them. */
#pragma once

#include <linux/netlink.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/ip.h"
#include "kernel/uio.h"
#include "vfs/file.h"

#define SOCKET_BUFFER_DEFAULT 212992

#define SOCKET_READABLE (POLLIN | POLLRDNORM)
#define SOCKET_WRITABLE (POLLOUT | POLLWRNORM | POLLWRBAND)

enum socket_shut {
	SOCKET_SHUT_RECEIVE = 1 << 0,
	SOCKET_SHUT_SEND = 1 << 1,
	SOCKET_SHUT_BOTH = SOCKET_SHUT_RECEIVE | SOCKET_SHUT_SEND,
};

struct socket_address {
	socklen_t size; /* 0: no address */
	union {
		sa_family_t family;
		union ip_sockaddr ip;
		struct sockaddr_un local;
		struct sockaddr_nl netlink;
		char bytes[sizeof(struct sockaddr_storage)];
	};
};

/* Who sent a message, as SCM_CREDENTIALS tells it. Owns its reference to `pid`. */
struct identity {
	struct pid *pid;
	uid_t uid;
	gid_t gid;
};

/* One call that sends or receives. Finish with message_fini(). */
struct message {
	struct task *task;
	struct uio *data;
	unsigned flags;
	struct socket_address address; /* given to a send, filled by a receive */
	size_t moved; /* by earlier attempts of this call */

	/* Sending: what the control messages said. */
	struct rights *rights;
	struct identity identity; /* `pid` is NULL unless one was given */
	struct ip_address source; /* unspecified unless one was given */
	uint8_t hop_limit, traffic_class;

	/* Receiving. */
	struct buffer control;
	size_t control_room;
	unsigned result_flags;
	bool complete; /* a boundary in the stream ends the call, even under MSG_WAITALL */
};

/* What /proc/net and the diagnostic netlink show. */
struct socket_summary {
	int state; /* TCP_ESTABLISHED and its kin, for every family */
	size_t unread, unsent;
	uint64_t peer_inode;
};

struct snapshot;
struct socket;

/* Failure is a negative errno. A NULL member gives EOPNOTSUPP. */
struct socket_ops {
	int (*bind)(struct socket *socket, struct task *task, const struct socket_address *address);
	SUSPENDS int (*connect)(struct socket *socket, struct task *task,
				const struct socket_address *address, bool nonblock);
	int (*pair)(struct socket *first, struct socket *second, struct task *task);
	int (*listen)(struct socket *socket, struct task *task);

	/* The backlog has room again. */
	void (*accepted)(struct socket *listener);

	/* -ENOTCONN for the name of a peer that is not there. */
	int (*name)(struct socket *socket, bool peer, struct socket_address *address);
	int (*shutdown)(struct socket *socket, enum socket_shut how);

	/* Return the count moved, or -EAGAIN where the call should wait. */
	SUSPENDS long (*send)(struct socket *socket, struct message *message);
	long (*receive)(struct socket *socket, struct message *message);

	unsigned (*poll)(struct socket *socket);
	void (*summarize)(struct socket *socket, struct socket_summary *summary);

	/* Options at other levels than SOL_SOCKET; `get_option` may answer there too. */
	int (*set_option)(struct socket *socket, struct task *task, int level, int name,
			  struct reader value);
	int (*get_option)(struct socket *socket, struct task *task, int level, int name,
			  struct buffer *value);

	/* An option has been set. May be NULL. */
	void (*configure)(struct socket *socket);

	/* SIOCATMARK. May be NULL. */
	bool (*at_mark)(struct socket *socket);

	/* Saves or loads the family's own fields, and checks `family`, `type` and `protocol`. */
	void (*visit)(struct socket *socket, struct snapshot *snapshot);

	/* Ends the stream, and waits until all of it has left, for a signal, or for the deadline.
	 * May be NULL. */
	SUSPENDS void (*linger)(struct socket *socket, struct task *task, int64_t deadline);

	/* Lets go of everything but the socket's memory. */
	void (*close)(struct socket *socket);
};

/* Options at SOL_SOCKET. */
struct socket_options {
	int reuse_address, reuse_port, keepalive, broadcast, dont_route, oob_inline, debug;
	int no_check, priority, mark, pass_credentials, timestamp, timestamp_ns;
	int receive_low_water;
	int send_buffer, receive_buffer; /* 0: not set */
	uint32_t device; /* an interface's index, or 0 */
	struct linger linger;
	int64_t send_timeout, receive_timeout; /* NO_DEADLINE for none */
};

/* The first member of each family's own struct. */
struct socket {
	const struct socket_ops *ops;
	int family, type, protocol;
	unsigned references;
	struct file *file; /* borrowed; NULL before accept() and after closing */
	struct list member; /* among all sockets */
	struct waitq changed;
	struct socket_options options;
	int error; /* negative; for the next call, or SO_ERROR, to take */
	enum socket_shut shut;
	bool closed;

	struct list parcels; /* received and unread, where the family queues messages */
	size_t parcel_count;
	size_t received_cost, sent_cost; /* see parcel.h */

	bool listening;
	size_t backlog, arrival_count;
	struct list arrivals; /* connected sockets that await accept() */
	struct list arrival_link;

	/* See rights.c. */
	unsigned in_flight, unexplained;
	struct list flight_link;
};

/* All open sockets, by `member`. */
extern struct list all_sockets;

/* `size` is that of the family's struct. Returns NULL when memory is short. */
void *socket_new(size_t size, const struct socket_ops *ops, int family, int type, int protocol);
struct socket *socket_get(struct socket *socket);
void socket_put(struct socket *socket);

/* Ends the socket's life, and drops the reference that socket_new() gave. */
void socket_close(struct socket *socket);

/* Gives the socket to a new file. Closes it and returns NULL when memory is short. */
struct file *socket_open(struct socket *socket, struct task *task, bool nonblock);

/* NULL if the file is not one of our sockets. */
struct socket *socket_of(const struct file *file);

/* May suspend, unless the flags have MSG_DONTWAIT. */
SUSPENDS long socket_send(struct socket *socket, struct message *message);
SUSPENDS long socket_receive(struct socket *socket, struct message *message);
SUSPENDS int socket_accept(struct socket *listener, struct task *task, bool nonblock,
			   struct socket **accepted);

int socket_listen(struct socket *socket, struct task *task, int backlog);
int socket_set_option(struct socket *socket, struct task *task, int level, int name,
		      struct reader value);
int socket_get_option(struct socket *socket, struct task *task, int level, int name,
		      struct buffer *value);
void socket_options_snapshot(struct snapshot *snapshot, struct socket_options *options);

void message_fini(struct message *message);

static inline void message_fini_auto(struct message *message)
{
	message_fini(message);
}

/* The rest is for families. */

/* Suspends once. Returns 0, a restart code, or -EAGAIN after the send or receive timeout, as
 * `events` chooses. */
SUSPENDS int socket_wait(struct socket *socket, struct task *task, unsigned events);

static inline void socket_wake(struct socket *socket, unsigned events)
{
	waitq_wake(&socket->changed, events);
}

static inline int socket_take_error(struct socket *socket)
{
	int error = socket->error;

	socket->error = 0;
	return error;
}

/* The same, but a call that has moved some bytes leaves the error for the next. */
static inline int socket_error_for(struct socket *socket, const struct message *message)
{
	return message->moved > 0 ? socket->error : socket_take_error(socket);
}

static inline size_t socket_send_buffer(const struct socket *socket)
{
	return socket->options.send_buffer ?: SOCKET_BUFFER_DEFAULT;
}

static inline size_t socket_receive_buffer(const struct socket *socket)
{
	return socket->options.receive_buffer ?: SOCKET_BUFFER_DEFAULT;
}

/* 0 for a socket that has no file. */
static inline uint64_t socket_inode(const struct socket *socket)
{
	return socket->file ? socket->file->anon.ino : 0;
}

/* As on Linux, a backlog holds one more than it says. */
static inline bool socket_backlog_is_full(const struct socket *listener)
{
	return listener->arrival_count > listener->backlog;
}

/* Hands a connected socket to its listener. */
void socket_arrive(struct socket *listener, struct socket *socket);
void socket_close_arrivals(struct socket *listener);

/* The POLL* bits that follow from `error` and `shut`. */
unsigned socket_poll_state(const struct socket *socket);

/* For close() of any file's last descriptor: waits as a socket's SO_LINGER asks. */
SUSPENDS void socket_linger(struct task *task, struct file *file);
