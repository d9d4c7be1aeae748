/* UDP and ping sockets: datagram.c has their life and their sending, and datagram_receive.c the
 * rest. A raw ICMP socket is a ping socket that keeps its own identifier, and that
 * reads an IPv4 header before each reply: no other raw traffic exists here. */
#pragma once

#include "net/inet/inet.h"

struct datagram_socket {
	struct inet_socket inet;
	int cork;
	uint16_t raw_id; /* the identifier that a raw socket last used, which replies get back */

	/* A datagram that MSG_MORE or UDP_CORK is holding back, with its data in `held_data`. */
	bool holding;
	struct datagram held;
	struct ring held_data;

	struct list errors; /* parcels, for MSG_ERRQUEUE */
	size_t error_count;
};

static inline struct datagram_socket *datagram_of(struct socket *socket)
{
	return container_of(socket, struct datagram_socket, inet.socket);
}

long datagram_receive(struct socket *socket, struct message *message);
unsigned datagram_poll(struct socket *socket);

/* Queues a copy, or drops it if the socket is full. */
void datagram_queue(struct inet_socket *receiver, const struct datagram *datagram);
