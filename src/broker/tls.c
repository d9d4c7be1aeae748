/* OpenSSL writes into a buffer, and not to the socket. Many records then leave in one call. */
#include "broker/tls.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include "base/auto.h"

enum {
	LARGE_BATCH = 128 * KIB,
	SMALL_BATCH = 16 * KIB,
	FEW_CONNECTIONS = 128,
	/* Only a peer that provokes answers and reads none could make it so large. */
	OUTPUT_MAX = 2 * MIB,
};

static unsigned connection_count;

size_t tls_batch_size(void)
{
	return connection_count <= FEW_CONNECTIONS ? LARGE_BATCH : SMALL_BATCH;
}

static int sink_write(BIO *sink, const char *bytes, int size)
{
	struct buffer *output = BIO_get_data(sink);

	buffer_add(output, bytes, (size_t)size);
	return output->failed ? -1 : size;
}

static long sink_control(UNUSED BIO *sink, int command, UNUSED long number, UNUSED void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

static BIO *sink_new(struct buffer *output)
{
	static BIO_METHOD *method;

	if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "buffer"))) {
		BIO_meth_set_write(method, sink_write);
		BIO_meth_set_ctrl(method, sink_control);
	}

	BIO *sink = method ? BIO_new(method) : NULL;
	if (sink) {
		BIO_set_data(sink, output);
		BIO_set_init(sink, true);
	}
	return sink;
}

static void tls_ready(struct watch *watch, uint32_t events)
{
	struct tls *tls = container_of(watch, struct tls, watch);

	tls->hung_up |= (events & EPOLLHUP) != 0;
	waitq_wake(tls->changed, WAIT_ANY);
}

int tls_init(struct tls *tls, SSL_CTX *context, int fd)
{
	*tls = (struct tls){ .fd = fd, .changed = &tls->own, .output.limit = OUTPUT_MAX };
	waitq_init(&tls->own);
	connection_count++;
	if (context) {
		tls->ssl = SSL_new(context);
		if (!tls->ssl || !SSL_set_rfd(tls->ssl, fd))
			return -ENOMEM;
		SSL_set0_wbio(tls->ssl, sink_new(&tls->output));
		if (!SSL_get_wbio(tls->ssl))
			return -ENOMEM;
		SSL_set_read_ahead(tls->ssl, true);
		SSL_set_default_read_buffer_len(tls->ssl, tls_batch_size());
	}
	return watch_add(&tls->watch, fd, EPOLLIN | EPOLLOUT | EPOLLET, tls_ready);
}

void tls_fini(struct tls *tls)
{
	watch_remove(&tls->watch);
	SSL_free(tls->ssl);
	fd_close(&tls->fd);
	buffer_fini(&tls->input);
	buffer_fini(&tls->output);
	connection_count--;
}

/* Takes what an OpenSSL call returned when it did not finish. */
static int failure_of(struct tls *tls, int returned)
{
	int cause = SSL_get_error(tls->ssl, returned);

	if (cause == SSL_ERROR_SSL)
		tls->fault = ERR_reason_error_string(ERR_peek_error());
	ERR_clear_error();
	if (cause == SSL_ERROR_WANT_CLIENT_HELLO_CB)
		return -EINPROGRESS;
	if (cause == SSL_ERROR_ZERO_RETURN)
		return -ENODATA;
	return cause == SSL_ERROR_WANT_READ ? -EAGAIN : -EPROTO;
}

/* Returns -EAGAIN if the call that gave that should be made again. */
static int tls_wait(struct tls *tls, int64_t deadline)
{
	if (!tls->cancelled && !waitq_wait(tls->changed, WAIT_ANY, deadline))
		return -ETIMEDOUT;
	return tls->cancelled ? -ECANCELED : -EAGAIN;
}

int tls_try_flush(struct tls *tls)
{
	struct buffer *output = &tls->output;
	ssize_t size =
		output->size && !output->failed ? write(tls->fd, output->data, output->size) : 0;

	if (output->failed || (size < 0 && errno != EAGAIN))
		return -EPIPE;
	buffer_consume(output, (size_t)MAX(size, 0));
	return output->size ? -EAGAIN : 0;
}

int tls_flush(struct tls *tls)
{
	int result;

	while ((result = tls_try_flush(tls)) == -EAGAIN)
		if (tls_wait(tls, NO_DEADLINE) != -EAGAIN)
			return -EPIPE;
	return result;
}

int tls_handshake(struct tls *tls, int64_t deadline)
{
	int result;

	do {
		int returned = SSL_do_handshake(tls->ssl);

		result = returned == 1 ? 0 : failure_of(tls, returned);
		tls_try_flush(tls);
	} while (result == -EAGAIN && (result = tls_wait(tls, deadline)) == -EAGAIN);
	if (result == 0 && tls_flush(tls) < 0)
		return -EPROTO;
	return result == -ENODATA ? -EPROTO : result;
}

static ssize_t read_some(struct tls *tls, char *room, size_t size)
{
	ssize_t got = tls->ssl ? SSL_read(tls->ssl, room, (int)size) : read(tls->fd, room, size);

	if (got > 0)
		return got;
	if (tls->ssl)
		return failure_of(tls, (int)got);
	return got ? -errno : -ENODATA;
}

int tls_try_read(struct tls *tls)
{
	size_t most = tls_batch_size(), size = 0;
	char *room = buffer_reserve(&tls->input, most);
	ssize_t got = room ? tls->end : -ENOMEM;

	while (got >= 0 && size < most && (got = read_some(tls, room + size, most - size)) > 0)
		size += (size_t)got;
	if (got < 0 && got != -EAGAIN)
		tls->end = (int)got;
	buffer_commit(&tls->input, size);
	return size ? 0 : (int)got;
}

int tls_read(struct tls *tls)
{
	int result;

	/* A connection that is never idle must not starve the rest. */
	fiber_yield();
	while ((result = tls_try_read(tls)) == -EAGAIN &&
	       (result = tls_wait(tls, NO_DEADLINE)) == -EAGAIN)
		continue;
	return result;
}

void tls_queue(struct tls *tls, const void *bytes, size_t size)
{
	if (!tls->ssl) {
		buffer_add(&tls->output, bytes, size);
	} else if (size && SSL_write(tls->ssl, bytes, (int)size) <= 0) {
		tls->output.failed = true;
		ERR_clear_error();
	}
}

void tls_end(struct tls *tls)
{
	if (tls->ssl && SSL_shutdown(tls->ssl) < 0)
		ERR_clear_error();
	if (tls_flush(tls) == 0 && !tls->ssl)
		shutdown(tls->fd, SHUT_WR);
}

void tls_await_hang_up(struct tls *tls)
{
	while (!tls->hung_up && !tls->cancelled)
		waitq_wait(tls->changed, WAIT_ANY, NO_DEADLINE);
}

void tls_cancel(struct tls *tls)
{
	tls->cancelled = true;
	waitq_wake(tls->changed, WAIT_ANY);
}
