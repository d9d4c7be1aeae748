/* A relayed TCP connection, as relay_stream.c and relay_inspect.c share it. */
#pragma once

#include "base/hash.h"
#include "relay/relay_core.h"

struct side {
	int fd;
	struct watch watch;
	uint32_t wanted;
};

struct direction {
	struct side *from, *to;
	struct throttle *throttle;
	struct buffer kept;
	struct relay_pipe *pipe; /* holds what was read instead, in a bulk transfer */
	bool bulk;
	int64_t due; /* when the throttle lets `kept` go */
	bool finished;
};

struct stream {
	struct hash_link by_id;
	uint64_t id;
	struct ip_endpoint peer;
	struct egress_site site;
	struct side inside, outside;
	int server; /* if the outside is the broker, its connection, held so as to cut it; or -1 */
	struct direction outward, inward;
	struct timer timer;
	int64_t wake; /* when a direction wants to go on */
	int error; /* for the guest, once it has had what arrived before */
	bool ended; /* the sentry will write no more */
	bool closed; /* nor read */
	bool hung_up; /* the outside has said its last, even about errors */
	bool has_sent;
	bool by_name, is_screened;
	/* Request rules apply at its address. Nothing passes, either way, until its first bytes
	 * have shown whether it is the broker's. */
	bool is_undecided;
	bool needs_broker;
	bool wants_secrets;
	struct requester requester;
	struct inspector *inspector; /* NULL once there is nothing to look for */
};

/* Has a new outbound stream inspected, if its verdict or a secret calls for that. */
int inspection_consider(struct stream *stream, const struct verdict *verdict);

/* Looks at what has just been read from the guest. An error must reset the stream. It may put the
 * broker in the server's place, and may end the inspection. */
int inspection_feed(struct stream *stream, const char *bytes, size_t size);

void inspection_stop(struct stream *stream);
