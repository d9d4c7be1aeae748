/*
 * Between the warden and picket-broker, on a SOCK_SEQPACKET socket that is the broker's standard
 * input. The warden starts it with two arguments for each secret: its NAME=FILE@HOST[:PORT], and
 * the descriptor to read in place of FILE, or -1. The warden never reads a secret itself.
 *
 * The broker first sends one message: a u32 that is 0 or an errno, then as a string its CA's
 * certificate, or what went wrong. After that the warden sends a broker_target for each connection,
 * with two descriptors: the guest's side and the server's. The broker may send a line for the user,
 * about a server that it has rejected. It ends when the socket does.
 */
#pragma once

#include <stdint.h>

#include "policy/hostname.h"

/* Of a secret's name. It is the same in every sandbox, so a restored program's copy still works. */
#define BROKER_PLACEHOLDER_FORMAT "picket-secret-%s-placeholder"

enum {
	BROKER_GREETING_MAX = 16384,
	BROKER_COMPLAINT_MAX = 1024,
	BROKER_FD_GUEST = 0,
	BROKER_FD_SERVER = 1,
	BROKER_FD_COUNT = 2,
};

struct broker_target {
	char host[HOSTNAME_SIZE];
	uint16_t port;
};
