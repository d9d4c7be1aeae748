#include "net/socket/parcel.h"

#include "kernel/charge.h"
#include "net/socket/control.h"
#include "net/socket/rights.h"

/* About what Linux adds for its own bookkeeping, so that a buffer holds as many messages. */
#define PARCEL_OVERHEAD 768

/* A sender hears of room when no more than this share of its buffer is in use. */
#define WRITABLE_SHARE 4

static size_t cost_of(const struct parcel *parcel)
{
	return PARCEL_OVERHEAD + parcel->size;
}

struct parcel *parcel_new(size_t size)
{
	struct parcel *parcel = charged_realloc(NULL, sizeof(*parcel) + size);

	if (parcel)
		*parcel = (struct parcel){ .size = size };
	return parcel;
}

int parcel_fill(struct uio *data, size_t size, struct parcel **filled)
{
	struct parcel *parcel = parcel_new(size);

	if (!parcel)
		return -ENOBUFS;
	if (size > 0 && uio_copy_in(data, parcel->bytes, size) != (long)size) {
		parcel_free(parcel);
		return -EFAULT;
	}
	*filled = parcel;
	return 0;
}

bool parcels_leave_room(const struct socket *payer)
{
	return payer->sent_cost <= socket_send_buffer(payer) / WRITABLE_SHARE;
}

void parcel_set_payer(struct parcel *parcel, struct socket *payer)
{
	parcel->payer = socket_get(payer);
	payer->sent_cost += cost_of(parcel);
}

void parcel_free(struct parcel *parcel)
{
	struct socket *payer = parcel->payer;

	if (payer) {
		payer->sent_cost -= cost_of(parcel);
		if (parcels_leave_room(payer))
			socket_wake(payer, SOCKET_WRITABLE);
		socket_put(payer);
	}
	pid_put(parcel->identity.pid);
	rights_free(parcel->rights);
	charged_free(parcel);
}

void parcel_deliver(struct socket *socket, struct parcel *parcel)
{
	if (socket->options.timestamp || socket->options.timestamp_ns)
		parcel->arrived_at = clock_read(CLOCK_REALTIME);
	list_append(&socket->parcels, &parcel->member);
	socket->parcel_count++;
	socket->received_cost += cost_of(parcel);
	socket_wake(socket, SOCKET_READABLE);
}

void parcel_discard(struct socket *socket, struct parcel *parcel)
{
	list_remove(&parcel->member);
	socket->parcel_count--;
	socket->received_cost -= cost_of(parcel);
	parcel_free(parcel);
}

void parcels_discard(struct socket *socket)
{
	struct parcel *parcel;

	while ((parcel = parcel_first(socket)))
		parcel_discard(socket, parcel);
}

static void put_timestamp(const struct socket *socket, const struct parcel *parcel,
			  struct message *message)
{
	struct timespec time = ns_to_timespec(parcel->arrived_at ?: clock_read(CLOCK_REALTIME));
	struct timeval coarse = { time.tv_sec, time.tv_nsec / NS_PER_US };

	if (socket->options.timestamp_ns)
		control_put(message, SOL_SOCKET, SCM_TIMESTAMPNS, &time, sizeof(time));
	else
		control_put(message, SOL_SOCKET, SCM_TIMESTAMP, &coarse, sizeof(coarse));
}

long parcel_read(struct socket *socket, const struct parcel *parcel, struct message *message)
{
	size_t size = MIN(parcel->size, message->data->left);

	if (size > 0 && uio_copy_out(message->data, parcel->bytes, size) != (long)size)
		return -EFAULT;
	if (size < parcel->size)
		message->result_flags |= MSG_TRUNC;
	message->address = parcel->source;
	if (socket->options.timestamp || socket->options.timestamp_ns)
		put_timestamp(socket, parcel, message);
	return (long)(message->flags & MSG_TRUNC ? parcel->size : size);
}
