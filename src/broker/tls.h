/* A connection for fibers, with TLS or without. One fiber may read while another writes. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "base/waitq.h"

struct tls {
	SSL *ssl; /* NULL if it is plain */
	int fd;
	struct watch watch;
	struct waitq own, *changed; /* point `changed` at another's queue to wait for both */
	struct buffer input; /* read, and not yet consumed */
	struct buffer output; /* as it goes on the wire, and not yet written */
	int end; /* what ended the input, or 0 */
	bool hung_up, cancelled;
	const char *fault; /* OpenSSL's words for its last failure, or NULL */
};

/* Takes over `fd`, even when it fails. Call tls_fini() either way. `context` is NULL for none. */
int tls_init(struct tls *tls, SSL_CTX *context, int fd);
void tls_fini(struct tls *tls);

/* How much is worth moving at once. It is less while there are many connections. */
size_t tls_batch_size(void);

/* Returns 0, or -EPROTO, -ETIMEDOUT or -ECANCELED; or -EINPROGRESS if a callback put the hello off.
 */
SUSPENDS int tls_handshake(struct tls *tls, int64_t deadline);

/* Both add to `input`. They return 0, -ENODATA at the end of the stream, or another negative errno.
 */
SUSPENDS int tls_read(struct tls *tls);
int tls_try_read(struct tls *tls);

/* Adds to `output`. A failure shows when that is flushed. */
void tls_queue(struct tls *tls, const void *bytes, size_t size);

/* Both return 0 once `output` is empty, or -EPIPE. The second may return -EAGAIN. */
SUSPENDS int tls_flush(struct tls *tls);
int tls_try_flush(struct tls *tls);

/* Tells the peer that nothing more will be written. */
SUSPENDS void tls_end(struct tls *tls);

/* Waits until the peer can read no more either, or for tls_cancel(). */
SUSPENDS void tls_await_hang_up(struct tls *tls);

/* Fails every call that waits, now and later. */
void tls_cancel(struct tls *tls);
