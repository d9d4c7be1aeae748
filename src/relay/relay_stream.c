/*
 * Relayed TCP connections.
 *
 * A stream joins a socket on the host's network (outside) to a Unix socket whose other end the
 * sentry has (inside). Each direction reads, and writes what it read at once; only what the other
 * socket will not take yet is kept, and nothing more is read until that has gone. So an idle
 * stream holds no buffer, and a stalled one holds little.
 *
 * Every event leads to stream_advance(), which does what can be done and then waits for what is
 * lacking. Only it and a reset free a stream.
 */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "oci/config.h"
#include "policy/inspect.h"
#include "relay/relay.h"
#include "relay/stream.h"

enum {
	CHUNK_SIZE = 256 * KIB,
	CHUNKS_PER_TURN = 8,
	/* Once all streams together keep this much, they read in small pieces; and at the most,
	 * one that would hold back yet more for inspection is reset. */
	KEPT_PLENTY = 8 * MIB,
	KEPT_MAX = 96 * MIB,
	SMALL_CHUNK_SIZE = 4 * KIB,
	BULK_SIZE = 32 * KIB,
	/* The first few streams get large socket buffers, for speed. The rest bound the total. */
	ROOMY_STREAMS = 32,
	ROOMY_BUFFER_SIZE = 1 * MIB,
	TIGHT_BUFFER_SIZE = 32 * KIB,
	KEEPALIVE_SECONDS = 60,
	DIAL_PORT_FIRST = 61000,
	DIAL_PORT_COUNT = 4500,
};

static struct hash streams;
static size_t kept_total;
static uint64_t next_inbound_id = 1;
static char chunk[CHUNK_SIZE];

static void stream_advance(struct stream *stream);

static void option_set(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static void socket_abort(int fd)
{
	const struct linger at_once = { .l_onoff = 1 };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

/* Takes the socket's pending error: 0 or a negative errno. */
static int socket_error(int fd)
{
	socklen_t size = sizeof(int);
	int failure = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size);
	return -failure;
}

static void side_close(struct side *side)
{
	watch_remove(&side->watch);
	fd_close(&side->fd);
}

static void direction_finish(struct direction *direction)
{
	kept_total -= direction->kept.size;
	buffer_fini(&direction->kept);
	relay_pipe_return(TAKE(direction->pipe));
	direction->finished = true;
}

static struct stream *stream_find(uint64_t id)
{
	hash_for_each_match(struct stream, stream, &streams, by_id, hash_number(id))
		if (stream->id == id)
			return stream;
	return NULL;
}

static struct stream *stream_new(uint64_t id, const struct ip_endpoint *peer, int outside)
{
	struct stream *stream = streams.count + remnants_count() < RELAY_STREAMS_MAX
					? calloc(1, sizeof(*stream))
					: NULL;

	if (!stream) {
		socket_abort(outside);
		close(outside);
		return NULL;
	}
	stream->id = id;
	stream->peer = *peer;
	stream->inside.fd = -1;
	stream->server = -1;
	stream->outside.fd = outside;
	stream->outward = (struct direction){ .from = &stream->inside,
					      .to = &stream->outside,
					      .throttle = &relay.outward };
	stream->inward = (struct direction){ .from = &stream->outside,
					     .to = &stream->inside,
					     .throttle = &relay.inward };
	hash_add(&streams, &stream->by_id, hash_number(id));

	option_set(outside, IPPROTO_TCP, TCP_NODELAY, true);
	option_set(outside, SOL_SOCKET, SO_KEEPALIVE, true);
	if (!oci_pairs_get(&relay.config->sysctls, "net.ipv4.tcp_keepalive_time"))
		option_set(outside, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	return stream;
}

static void stream_free(struct stream *stream)
{
	hash_remove(&streams, &stream->by_id);
	timer_cancel(&stream->timer);
	side_close(&stream->inside);
	side_close(&stream->outside);
	fd_close(&stream->server);
	direction_finish(&stream->outward);
	direction_finish(&stream->inward);
	inspection_stop(stream);
	requester_fini(&stream->requester);
	free(stream);
}

static bool stream_is_outbound(const struct stream *stream)
{
	return stream->id % 2 == 0;
}

/* Both directions have ended in good order. */
static void stream_retire(struct stream *stream)
{
	int *outside = &stream->outside.fd;

	watch_remove(&stream->outside.watch);
	if (stream->server >= 0)
		remnant_keep(fd_take(&stream->server), fd_take(outside), &stream->peer,
			     &stream->site);
	else if (stream_is_outbound(stream))
		remnant_keep(fd_take(outside), -1, &stream->peer, &stream->site);
	stream_free(stream);
}

static void reset_tell(uint64_t id, int error)
{
	relay_tell(&(struct relay_header){ .kind = RELAY_RESET, .id = id, .value = error }, NULL, 0,
		   -1);
}

static void stream_fail(struct stream *stream, int error)
{
	if (!stream->closed)
		reset_tell(stream->id, error);
	socket_abort(stream->outside.fd);
	if (stream->server >= 0)
		socket_sever(stream->server);
	stream_free(stream);
}

static bool direction_is_inspected(const struct stream *stream, const struct direction *direction)
{
	return direction == &stream->outward && stream->inspector;
}

static size_t direction_held(const struct stream *stream, const struct direction *direction)
{
	return direction_is_inspected(stream, direction) ? stream->inspector->held : 0;
}

/* Writes what may go of `bytes`, and returns how much that was. */
static ssize_t direction_write(struct stream *stream, struct direction *direction,
			       const char *bytes, size_t size)
{
	if (!size)
		return 0;
	if (direction->due && direction->due > clock_now()) {
		stream->wake = MIN(stream->wake, direction->due);
		return 0;
	}

	ssize_t sent = send(direction->to->fd, bytes, size, MSG_NOSIGNAL);
	if (sent < 0 && errno != EAGAIN)
		return -errno;
	if (sent < (ssize_t)size)
		direction->to->wanted |= EPOLLOUT;
	if (sent > 0 && direction == &stream->outward)
		stream->has_sent = true;
	return MAX(sent, 0);
}

static int direction_drain(struct direction *direction)
{
	int result = relay_pipe_drain(direction->pipe, direction->to->fd);

	if (result == -EAGAIN)
		direction->to->wanted |= EPOLLOUT;
	else
		relay_pipe_return(TAKE(direction->pipe));
	return result;
}

/* Returns 0 once nothing is kept but what the inspector holds; else -EAGAIN or a write's error. */
static int direction_flush(struct stream *stream, struct direction *direction)
{
	if (direction->pipe)
		return direction_drain(direction);

	struct buffer *kept = &direction->kept;
	size_t ready = kept->size - direction_held(stream, direction);
	ssize_t sent = direction_write(stream, direction, kept->data, ready);

	if (sent < 0)
		return (int)sent;
	kept_total -= (size_t)sent;
	buffer_consume(kept, (size_t)sent);
	if (!kept->size)
		buffer_fini(kept);
	return (size_t)sent < ready ? -EAGAIN : 0;
}

/* Passes on the `size` bytes that were read, or keeps them. Returns as direction_flush(). */
static int direction_forward(struct stream *stream, struct direction *direction, size_t size)
{
	bool direct = !direction->kept.size && !direction_held(stream, direction);
	ssize_t sent = 0;

	direction->bulk = size >= BULK_SIZE;
	if (direction->pipe)
		return direction_drain(direction);
	direction->due = throttle_book(direction->throttle, size);
	if (direct)
		sent = direction_write(stream, direction, chunk, size);
	if (sent < 0 || (size_t)sent == size)
		return (int)MIN(sent, 0);

	buffer_add(&direction->kept, chunk + sent, size - (size_t)sent);
	if (direction->kept.failed)
		return -ENOMEM;
	kept_total += size - (size_t)sent;
	return direct ? -EAGAIN : direction_flush(stream, direction);
}

/* Reads into the chunk; or into a pipe, where nobody needs to see the bytes or pace them. */
static ssize_t direction_read(const struct stream *stream, struct direction *direction)
{
	size_t most = kept_total > KEPT_PLENTY ? SMALL_CHUNK_SIZE : CHUNK_SIZE;
	ssize_t size;

	if (direction->bulk && !direction->throttle->rate &&
	    !direction_is_inspected(stream, direction))
		direction->pipe = relay_pipe_take();
	if (direction->pipe) {
		size = relay_pipe_fill(direction->pipe, direction->from->fd);
		if (size <= 0)
			relay_pipe_return(TAKE(direction->pipe));
		return size;
	}
	size = recv(direction->from->fd, chunk, MIN(most, throttle_quantum(direction->throttle)),
		    0);
	return size < 0 ? -errno : size;
}

/* Returns an error only if the stream must be reset at once. */
static int outward_advance(struct stream *stream)
{
	struct direction *direction = &stream->outward;
	int result = direction_flush(stream, direction);

	for (int turn = 0; !result && turn < CHUNKS_PER_TURN; turn++) {
		ssize_t size = direction_read(stream, direction);

		if (size <= 0 && stream->ended) {
			shutdown(stream->outside.fd, SHUT_WR);
			direction_finish(direction);
			return 0;
		}
		/* If the inside has hung up, the channel is about to say why. */
		if (size <= 0 && size != -EAGAIN)
			return 0;
		if (size < 0)
			break;
		if (stream->inspector &&
		    (result = inspection_feed(stream, chunk, (size_t)size)) < 0)
			return result;
		if (direction_held(stream, direction) && kept_total > KEPT_MAX)
			return -ENOBUFS;
		result = direction_forward(stream, direction, (size_t)size);
	}

	if (!result && stream->ended) {
		stream->wake = 0;
	} else if (!result) {
		stream->inside.wanted |= EPOLLIN;
	} else if (result != -EAGAIN) {
		/* The peer may have said why before it reset the connection. */
		stream->error = result;
		direction_finish(direction);
	}
	return result == -ENOMEM ? result : 0;
}

static int inward_advance(struct stream *stream)
{
	struct direction *direction = &stream->inward;
	int result = direction_flush(stream, direction);

	for (int turn = 0; !result && turn < CHUNKS_PER_TURN; turn++) {
		ssize_t size = direction_read(stream, direction);

		if (size == -EAGAIN)
			break;
		if (size < 0)
			return (int)size;
		if (size == 0) {
			direction_finish(direction);
			if (!stream->error)
				relay_tell(&(struct relay_header){ .kind = RELAY_END,
								   .id = stream->id },
					   NULL, 0, -1);
			return 0;
		}
		result = direction_forward(stream, direction, (size_t)size);
	}

	if (!result)
		stream->outside.wanted |= EPOLLIN;
	else if (result != -EAGAIN)
		direction_finish(direction);
	return result == -ENOMEM ? result : 0;
}

static void inside_ready(struct watch *watch, UNUSED uint32_t events)
{
	stream_advance(container_of(watch, struct stream, inside.watch));
}

/* Once the peer's stream has ended, no read is left that would find a reset. */
static void outside_ready(struct watch *watch, uint32_t events)
{
	struct stream *stream = container_of(watch, struct stream, outside.watch);
	int error = 0;

	if (stream->inward.finished && (events & (EPOLLERR | EPOLLHUP))) {
		stream->hung_up = true;
		error = socket_error(stream->outside.fd);
	}
	if (error)
		stream_fail(stream, error);
	else
		stream_advance(stream);
}

static void stream_woken(struct timer *timer)
{
	stream_advance(container_of(timer, struct stream, timer));
}

static void stream_abandoned(struct timer *timer)
{
	stream_fail(container_of(timer, struct stream, timer), -ETIMEDOUT);
}

static int stream_wait(struct stream *stream)
{
	struct side *inside = &stream->inside;
	struct side *outside = &stream->outside;

	if (stream->inward.finished && !stream->hung_up)
		outside->wanted |= EPOLLERR;
	if (stream->closed && stream->wake == NO_DEADLINE)
		timer_arm(&stream->timer, clock_now() + RELAY_ORPHAN_PATIENCE, stream_abandoned);
	else
		timer_arm(&stream->timer, stream->wake, stream_woken);
	return relay_watch_set(&inside->watch, inside->fd, inside->wanted, inside_ready)
		       ?: relay_watch_set(&outside->watch, outside->fd, outside->wanted,
					  outside_ready);
}

static void stream_advance(struct stream *stream)
{
	int result = 0;

	stream->inside.wanted = 0;
	stream->outside.wanted = 0;
	stream->wake = NO_DEADLINE;
	if (!stream->outward.finished)
		result = outward_advance(stream);
	if (!result && stream->is_undecided && stream->outward.finished)
		result = stream->error ?: -ECONNRESET;
	if (!result && !stream->inward.finished && !stream->is_undecided)
		result = inward_advance(stream);

	bool finished = stream->outward.finished && stream->inward.finished;
	if (!result)
		result = finished ? stream->error : stream_wait(stream);
	if (result < 0)
		stream_fail(stream, result);
	else if (finished)
		stream_retire(stream);
}

/* Makes the inside, and sends the sentry its end with `header` and any `dialled`. */
static void stream_open(struct stream *stream, const struct relay_header *header,
			const struct ip_endpoint *dialled)
{
	bool roomy = streams.count <= ROOMY_STREAMS && !relay.outward.rate;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
		stream_fail(stream, -ENOBUFS);
		return;
	}
	for (int i = 0; i < 2; i++)
		option_set(pair[i], SOL_SOCKET, SO_SNDBUF,
			   roomy ? ROOMY_BUFFER_SIZE : TIGHT_BUFFER_SIZE);
	stream->inside.fd = pair[0];
	if (relay_tell(header, dialled, dialled ? sizeof(*dialled) : 0, pair[1]) < 0)
		stream_fail(stream, -ENOBUFS);
	else
		stream_advance(stream);
}

static void connect_finished(struct watch *watch, UNUSED uint32_t events)
{
	struct stream *stream = container_of(watch, struct stream, outside.watch);
	int error = socket_error(stream->outside.fd);

	watch_remove(watch);
	/* These come only after a connection was made, and the guest may have data to read. */
	if (error == -ECONNRESET || error == -EPIPE) {
		stream->error = error;
		direction_finish(&stream->outward);
	}
	if (error && !stream->error)
		stream_fail(stream, error);
	else
		stream_open(stream,
			    &(struct relay_header){ .kind = RELAY_CONNECTED, .id = stream->id },
			    NULL);
}

void relay_stream_adopt(const struct relay_header *request, struct reader body, int fd,
			const struct verdict *verdict)
{
	struct stream *stream = fd < 0 ? NULL : stream_new(request->id, &request->peer, fd);

	if (!stream) {
		reset_tell(request->id, fd < 0 && fd != -EMFILE ? fd : -ENOBUFS);
		return;
	}
	stream->wants_secrets = !request->value;

	int result = watch_add(&stream->outside.watch, fd, EPOLLOUT, connect_finished);

	result = result ?: requester_read(&body, &stream->requester) ?: inspection_consider(stream, verdict);
	if (result < 0)
		stream_fail(stream, result);
}

void relay_on_connect(struct relay_message *message)
{
	const struct relay_header *header = &message->header;
	struct verdict verdict = { 0 };

	if (header->id % 2 || stream_find(header->id))
		return;
	if (!relay_has_detours()) {
		int fd = relay_dial(IPPROTO_TCP, &header->peer, header->owner, &verdict);

		relay_stream_adopt(header, message->body, fd, &verdict);
		return;
	}

	int result = detour_start(header, message->body);
	if (result < 0)
		reset_tell(header->id, result);
}

static void stream_end(struct stream *stream, bool closed)
{
	stream->ended = true;
	stream->closed |= closed;
	if (stream->inside.fd < 0) {
		stream_fail(stream, -ECONNABORTED);
		return;
	}
	if (closed)
		direction_finish(&stream->inward);
	stream_advance(stream);
}

void relay_on_end(struct relay_message *message)
{
	struct stream *stream = stream_find(message->header.id);

	if (stream)
		stream_end(stream, message->header.kind == RELAY_CLOSE);
	else
		detour_abandon(message->header.id);
}

void relay_on_reset(struct relay_message *message)
{
	struct stream *stream = stream_find(message->header.id);

	if (stream) {
		stream->closed = true;
		stream_fail(stream, -ECONNRESET);
	} else {
		detour_abandon(message->header.id);
	}
}

void relay_stream_offer(int fd, struct relay_header offer, const struct ip_endpoint *dialled)
{
	struct stream *stream = stream_new(next_inbound_id, &offer.peer, fd);

	if (!stream)
		return;
	next_inbound_id += 2;
	offer.id = stream->id;
	stream_open(stream, &offer, dialled);
}

static bool peer_is_in_use(const struct ip_endpoint *peer)
{
	hash_for_each(struct stream, stream, &streams, by_id)
		if (ip_endpoint_equal(&stream->peer, peer))
			return true;
	return false;
}

/* The peer's port is made up, from above those that a guest's own connections get. */
int relay_introduce(int socket, uint16_t guest_port)
{
	static unsigned dialled;
	struct relay_header offer = { .kind = RELAY_ACCEPTED,
				      .protocol = IPPROTO_TCP,
				      .guest = { ipv4_loopback, guest_port },
				      .peer.address = ipv4_loopback,
				      .value = true };

	for (int tries = 0; tries < DIAL_PORT_COUNT; tries++) {
		offer.peer.port = DIAL_PORT_FIRST + dialled++ % DIAL_PORT_COUNT;
		if (!peer_is_in_use(&offer.peer)) {
			relay_stream_offer(socket, offer, NULL);
			return 0;
		}
	}
	close(socket);
	return -EADDRNOTAVAIL;
}

/* A peer must never take a stream that was cut short for a whole one, so those are reset. */
void relay_streams_close(void)
{
	hash_for_each(struct stream, stream, &streams, by_id) {
		if (stream->ended)
			stream_end(stream, true);
		else
			stream_fail(stream, -ECONNABORTED);
	}
}

void relay_streams_abort(void)
{
	hash_for_each(struct stream, stream, &streams, by_id)
		stream_fail(stream, -ECONNABORTED);
	dockets_close();
}

static bool stream_is_still_allowed(const struct stream *stream)
{
	const struct egress_scope *own = stream->requester.scope;
	struct egress_site site = stream->site;

	site.is_brokered |= stream->is_undecided;
	/* The sentry has cut what the requester's own rules no longer allow at all. */
	return egress_still_allows(&relay.scope, &relay.view, &stream->peer, &site) &&
	       (site.is_brokered ||
		!egress_needs_broker(own, &relay.view, &stream->peer,
				     site.is_sent && !site.is_mixed ? site.name : ""));
}

void relay_streams_cut_revoked(void)
{
	hash_for_each(struct stream, stream, &streams, by_id)
		if (stream_is_outbound(stream) && !stream_is_still_allowed(stream))
			stream_fail(stream, -ECONNRESET);
	dockets_cut_revoked();
}

void relay_stream_cut(uint64_t id)
{
	struct stream *stream = stream_find(id);

	if (stream)
		stream_fail(stream, -ECONNRESET);
}

void relay_stream_note_name(uint64_t id, const char *name)
{
	struct stream *stream = stream_find(id);

	if (stream)
		egress_site_note_sent(&stream->site, name);
}

bool relay_lingering(void)
{
	relay_channel_receive(&relay.channel);
	return streams.count || dockets_are_open();
}

static size_t queue_size(int fd, unsigned long queue)
{
	int size = 0;

	return ioctl(fd, queue, &size) == 0 ? (size_t)size : 0;
}

uint64_t relay_count_unsent(void)
{
	uint64_t unsent = 0;

	hash_for_each(struct stream, stream, &streams, by_id) {
		if (!stream->outward.finished)
			unsent += queue_size(stream->inside.fd, SIOCINQ) +
				  stream->outward.kept.size +
				  relay_pipe_size(stream->outward.pipe) +
				  queue_size(stream->outside.fd, SIOCOUTQ);
	}
	return unsent;
}
