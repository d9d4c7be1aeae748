/* The one thing that the policy reads of TLS: the server name in a ClientHello. */
#pragma once

#include "base/buffer.h"

enum {
	HELLO_HEADER_SIZE = 4,
	HELLO_SIZE_MAX = 65536,
	HELLO_WINDOW_SIZE = 11,
	TLS_RECORD_HEADER_SIZE = 5,
	TLS_RECORD_HANDSHAKE = 22,
	TLS_VERSION_MAJOR = 3,
};

/* The size of the ClientHello that these handshake bytes begin; 0 if they are too few to tell; or
 * -EBADMSG if they begin something else. */
long hello_size(const void *bytes, size_t size);

/* Finds the server name in a whole ClientHello. It is empty if there is none. Returns false if the
 * message is malformed, or has two names, of which a server might take either. */
bool hello_server_name(const void *bytes, size_t size, struct reader *name);

/* These two look for a hello within another protocol. `window` has the stream's latest bytes. */

/* If they end with a record's header and the first bytes of a ClientHello, how many bytes that is;
 * else 0. With `any_version` the record's version is passed over, as some servers do. */
size_t hello_opening_size(const uint8_t window[static HELLO_WINDOW_SIZE], bool any_version);

/* Whether they are the header of a hello in the form of SSL 2, which has no place for a name. */
bool hello_is_ssl2(const uint8_t window[static HELLO_WINDOW_SIZE]);
