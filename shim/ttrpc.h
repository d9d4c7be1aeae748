/* ttrpc, containerd's protocol for shims: frames over a stream socket.
 *
 * A frame is a length, a stream number, a type, flags and a protobuf message. A response has the
 * stream number of its request, so any number of calls can be open at once. */
#pragma once

#include "base/loop.h"
#include "shim/message.h"

enum ttrpc_type {
	TTRPC_REQUEST = 1,
	TTRPC_RESPONSE = 2
};

enum {
	TTRPC_PAYLOAD_MAX = 4 << 20
};

struct ttrpc_frame {
	uint32_t stream;
	enum ttrpc_type type;
	ProtobufCBinaryData payload;
};

/* Takes one frame from the front of `bytes`. Returns 1, 0 if it is not all there, or -EMSGSIZE. */
int ttrpc_frame_parse(struct reader *bytes, struct ttrpc_frame *frame);

/* A connection, on the event loop. It holds a reference to itself for as long as it is open. */
struct ttrpc_link {
	unsigned references;
	struct watch watch;
	struct buffer in, out;
	/* Must not suspend. `frame` is NULL, once, when the link closes. */
	void (*receive)(struct ttrpc_link *link, const struct ttrpc_frame *frame);
};

/* Takes over `socket`, which must not block, even if it returns NULL. */
struct ttrpc_link *ttrpc_link_open(int socket, void (*receive)(struct ttrpc_link *link,
							       const struct ttrpc_frame *frame));
void ttrpc_link_close(struct ttrpc_link *link);
struct ttrpc_link *ttrpc_link_get(struct ttrpc_link *link);
void ttrpc_link_put(struct ttrpc_link *link);

/* Never suspends. On a link that has closed, does nothing. */
void ttrpc_link_send(struct ttrpc_link *link, uint32_t stream, enum ttrpc_type type,
		     const ProtobufCMessage *message);
