/* A parcel is a message that waits on a socket to be read: a datagram, a netlink reply, or a piece
 * of a UNIX stream. Its cost, which is its size and a fixed overhead, counts against the receiver
 * and, in the UNIX family, against the sender until it has been read. */
#pragma once

#include "net/socket/socket.h"

struct parcel {
	struct list member;
	size_t size;
	size_t taken; /* of a stream's piece, by earlier reads */
	struct socket *payer; /* owned, or NULL */
	struct socket_address source;
	int64_t arrived_at; /* by the real-time clock, if the receiver wants it */

	/* UNIX. The parcel owns both. */
	struct rights *rights;
	struct identity identity;

	/* IP. */
	struct ip_address destination;
	uint8_t hop_limit, traffic_class;
	int error; /* on an error queue */

	_Alignas(long) uint8_t bytes[];
};

/* The bytes are not cleared. NULL when memory is short. */
struct parcel *parcel_new(size_t size);

/* Takes exactly `size` bytes from `data`. Returns 0, -EFAULT or -ENOBUFS. */
int parcel_fill(struct uio *data, size_t size, struct parcel **parcel);

/* For a parcel that is on no socket. */
void parcel_free(struct parcel *parcel);

void parcel_set_payer(struct parcel *parcel, struct socket *payer);

/* Gives the parcel to the socket, and wakes its readers. */
void parcel_deliver(struct socket *socket, struct parcel *parcel);
void parcel_discard(struct socket *socket, struct parcel *parcel);
void parcels_discard(struct socket *socket);

static inline struct parcel *parcel_first(const struct socket *socket)
{
	return list_first(&socket->parcels, struct parcel, member);
}

/* Copies a whole parcel out as one datagram, with its source and its timestamp, and leaves it
 * queued. Returns what the call should. */
long parcel_read(struct socket *socket, const struct parcel *parcel, struct message *message);

/* Whether the socket has paid for so little that poll() should call it writable. */
bool parcels_leave_room(const struct socket *payer);
