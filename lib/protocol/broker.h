/*
 * Between the warden and picket-broker, on a SOCK_SEQPACKET socket that is the broker's standard
 * input. The warden starts it with the argument "serve", and two more for each secret: its
 * NAME=FILE@HOST[:PORT], and the descriptor to read in place of FILE, or -1. The warden never reads
 * a secret itself. Then come BROKER_CA_WORD and a path, for each file of --ca.
 *
 * The warden first sends a broker_seed. The broker *answers* with a u32 that is 0 or an errno, then
 * as a string its CA's certificate, or what went wrong. A file with the certificates of --ca, if
 * any, comes with that. After that the warden sends requests. The broker may send a line for the
 * user, about a server that it has rejected. It ends when the socket does.
 *
 * The broker knows no rule. Each connection comes with a *docket*, a SOCK_SEQPACKET socket on which
 * it sends a broker_note about each request, and waits for the warden's broker_ruling. For a
 * request that was let through, a second note follows when it is over.
 */
#pragma once

#include <stdint.h>

#include "policy/inquiry.h"
#include "policy/network.h"

#define BROKER_CA_WORD "--ca"

/* Of a secret's name. It is the same in every sandbox, so a restored program's copy still works. */
#define BROKER_PLACEHOLDER_FORMAT "picket-secret-%s-placeholder"

enum {
	BROKER_SECRET_MAX = 16384,
	BROKER_ANSWER_MAX = 16384,
	BROKER_SEED_DIGITS = 64,
	BROKER_COMPLAINT_MAX = 1024,
	BROKER_RULING_SIZE = 2048,
	BROKER_FD_GUEST = 0,
	BROKER_FD_SERVER = 1,
	BROKER_FD_DOCKET = 2,
	BROKER_CONNECT_FDS = 3,
	BROKER_FD_ANSWER = 0,
	BROKER_FD_VALUE = 1,
	BROKER_STAGE_FDS = 2,
};

struct broker_target {
	char host[HOSTNAME_SIZE]; /* without TLS, empty until a request has named it */
	uint16_t port;
	bool is_plain; /* it has no TLS, and so gets no secret */
};

struct broker_outcome {
	uint64_t number; /* of the request on its connection */
	uint64_t sent, received; /* bytes of the bodies */
	uint64_t status; /* 0 until the server has answered */
};

/* The second note about a request ends before `inquiry`. */
struct broker_note {
	struct broker_outcome outcome;
	struct inquiry inquiry;
};

struct broker_ruling {
	uint32_t status; /* with which to refuse the request, or 0 */
	uint32_t is_strict; /* nothing may reach this server that has not been judged */
	char reason[BROKER_RULING_SIZE]; /* for the guest; printable ASCII */
};

/* What the CA's key is made from, in hexadecimal. The same seed gives the same key. */
struct broker_seed {
	char digits[BROKER_SEED_DIGITS + 1];
};

/* All but the first come with a socket for their answer. */
enum broker_verb {
	BROKER_CONNECT, /* target; the guest's side, the server's and the docket */
	BROKER_STAGE, /* secret; a file with its value. It is checked and set aside. */
	BROKER_COMMIT, /* use the staged secrets from the next request of any connection on */
	BROKER_DISCARD,
};

struct broker_request {
	uint32_t verb;
	union {
		struct broker_target target;
		struct secret secret;
	};
};
