/* The body of one HTTP/2 message, from its arrival until the other side takes it. */
#pragma once

#include "broker/vault.h"

/* Starts out zeroed. */
struct content {
	struct buffer bytes;
	size_t taken, ready; /* what is past `ready` could be the start of a secret */

	/* gRPC's peers wait for whole messages, so the end of one is never held back. */
	bool is_grpc;
	size_t message_seen; /* bytes of the current one, with its prefix */
	uint32_t message_size;
};

/* Masks `secrets`, unless that is NULL. Returns false if it cannot, or has no room. */
bool content_add(struct content *content, const struct vault *secrets, const uint8_t *bytes,
		 size_t size);

/* Nothing more will be added, so nothing need be held back. */
void content_end(struct content *content);

/* Moves what is ready to `out`, and returns how much that was. */
size_t content_take(struct content *content, uint8_t *out, size_t most);

/* Empties it, and returns how much had not been taken. */
size_t content_drop(struct content *content);

/* All connections together may hold only so much. Counts in or out what else they keep. */
bool content_charge(size_t size);
void content_release(size_t size);
