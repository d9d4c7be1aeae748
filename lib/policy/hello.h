/* The one thing that the policy reads of TLS: the server name in a ClientHello. */
#pragma once

#include "base/buffer.h"

enum {
	HELLO_HEADER_SIZE = 4,
	HELLO_SIZE_MAX = 65536,
};

/* The size of the ClientHello that these handshake bytes begin; 0 if they are too few to tell; or
 * -EBADMSG if they begin something else. */
long hello_size(const void *bytes, size_t size);

/* Finds the server name in a whole ClientHello. It is empty if there is none. Returns false if the
 * message is malformed, or has two names, of which a server might take either. */
bool hello_server_name(const void *bytes, size_t size, struct reader *name);
