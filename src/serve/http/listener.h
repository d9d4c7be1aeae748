/* Takes connections, and calls one handler for each request. It bounds what a client can hold. */
#pragma once

#include "base/ip.h"
#include "serve/http/request.h"

#define SILENCE_SECONDS 120U /* in which a client neither sends nor reads, when it should */
#define STATUS_CLASSES 6

struct listener_options {
	int socket; /* from listener_bind(); it is taken over */
	const char *certificate, *private_key; /* as PEM text, or both NULL */
	unsigned connections_max;
	request_handler *handle;
	struct server *server; /* for each request */
};

struct listener_counts {
	uint64_t connections; /* that are open */
	uint64_t answers[STATUS_CLASSES]; /* by the first digit of the status */
};

/* Returns a listening socket. A port of 0 is replaced by the one that it got. */
int listener_bind(struct ip_endpoint *endpoint, struct error *error);

/* A process has one listener, which works in threads of its own until the process exits. */
int listener_start(const struct listener_options *options, struct error *error);

/* Call it every second or so. It cuts the connections whose request is too long in coming. */
void listener_sweep(void);

struct listener_counts listener_count(void);
