#include "broker/tls.h"

#include <openssl/err.h>

#include "base/auto.h"

enum {
	READ_SIZE = 16 * KIB
};

static void tls_ready(struct watch *watch, uint32_t events)
{
	struct tls *tls = container_of(watch, struct tls, watch);

	tls->hung_up |= (events & EPOLLHUP) != 0;
	waitq_wake(&tls->changed, WAIT_ANY);
}

int tls_init(struct tls *tls, SSL_CTX *context, int fd)
{
	*tls = (struct tls){ .ssl = SSL_new(context), .fd = fd };
	waitq_init(&tls->changed);
	if (!tls->ssl || !SSL_set_fd(tls->ssl, fd))
		return -ENOMEM;
	return watch_add(&tls->watch, fd, EPOLLIN | EPOLLOUT | EPOLLET, tls_ready);
}

void tls_fini(struct tls *tls)
{
	watch_remove(&tls->watch);
	SSL_free(tls->ssl);
	fd_close(&tls->fd);
	buffer_fini(&tls->input);
}

/* Takes what an OpenSSL call returned when it did not finish. Returns 0 to have it made again. */
static int tls_wait(struct tls *tls, int returned, int64_t deadline)
{
	int cause = SSL_get_error(tls->ssl, returned);

	if (cause == SSL_ERROR_SSL)
		tls->fault = ERR_reason_error_string(ERR_peek_error());
	ERR_clear_error();
	if (cause == SSL_ERROR_ZERO_RETURN)
		return -ENODATA;
	if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE)
		return -EPROTO;
	if (!tls->cancelled && !waitq_wait(&tls->changed, WAIT_ANY, deadline))
		return -ETIMEDOUT;
	return tls->cancelled ? -ECANCELED : 0;
}

int tls_handshake(struct tls *tls, int64_t deadline)
{
	int result = 0;
	int returned;

	while (!result && (returned = SSL_do_handshake(tls->ssl)) != 1)
		result = tls_wait(tls, returned, deadline);
	return result == -ENODATA ? -EPROTO : result;
}

int tls_read(struct tls *tls)
{
	void *room = buffer_reserve(&tls->input, READ_SIZE);
	int result = room ? 0 : -ENOMEM;
	int size = 0;

	/* A connection that is never idle must not starve the rest. */
	fiber_yield();
	while (!result && (size = SSL_read(tls->ssl, room, READ_SIZE)) <= 0)
		result = tls_wait(tls, size, NO_DEADLINE);
	if (!result)
		buffer_commit(&tls->input, (size_t)size);
	return result;
}

int tls_write(struct tls *tls, const void *bytes, size_t size)
{
	int result = 0;
	int returned;

	while (!result && size && (returned = SSL_write(tls->ssl, bytes, (int)size)) <= 0)
		result = tls_wait(tls, returned, NO_DEADLINE);
	return result < 0 ? -EPIPE : 0;
}

void tls_end(struct tls *tls)
{
	int returned;

	while ((returned = SSL_shutdown(tls->ssl)) < 0)
		if (tls_wait(tls, returned, NO_DEADLINE) < 0)
			break;
}

void tls_await_hang_up(struct tls *tls)
{
	while (!tls->hung_up && !tls->cancelled)
		waitq_wait(&tls->changed, WAIT_ANY, NO_DEADLINE);
}

void tls_cancel(struct tls *tls)
{
	tls->cancelled = true;
	waitq_wake(&tls->changed, WAIT_ANY);
}
