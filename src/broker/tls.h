/* A TLS connection for fibers: calls suspend until they are done. One fiber may read while another
 * writes. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "base/waitq.h"

struct tls {
	SSL *ssl;
	int fd;
	struct watch watch;
	struct waitq changed;
	struct buffer input; /* read, and not yet consumed */
	bool hung_up, cancelled;
	const char *fault; /* OpenSSL's words for its last failure, or NULL */
};

/* Takes over `fd`, even when it fails. Call tls_fini() either way. */
int tls_init(struct tls *tls, SSL_CTX *context, int fd);
void tls_fini(struct tls *tls);

/* Returns 0, or -EPROTO, -ETIMEDOUT or -ECANCELED. */
int tls_handshake(struct tls *tls, int64_t deadline);

/* Adds to `input`. Returns 0, -ENODATA at the end of the stream, or another negative errno. */
int tls_read(struct tls *tls);

/* Returns 0 or -EPIPE. */
int tls_write(struct tls *tls, const void *bytes, size_t size);

/* Tells the peer that nothing more will be written. */
void tls_end(struct tls *tls);

/* Waits until the peer can read no more either, or for tls_cancel(). */
void tls_await_hang_up(struct tls *tls);

/* Fails every call that waits, now and later. */
void tls_cancel(struct tls *tls);
