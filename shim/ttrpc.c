#include "shim/ttrpc.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#define READ_SIZE (16 * KIB)
/* A peer that lets this much pile up has stopped reading. */
#define BACKLOG_MAX (16 * MIB)

int ttrpc_frame_parse(struct reader *bytes, struct ttrpc_frame *frame)
{
	struct reader rest = *bytes;
	uint32_t length = reader_be32(&rest);
	uint32_t stream = reader_be32(&rest);
	uint8_t type = reader_u8(&rest);

	reader_u8(&rest); /* flags, which only streaming calls use */
	if (length > TTRPC_PAYLOAD_MAX)
		return -EMSGSIZE;

	const void *payload = reader_take(&rest, length);
	if (rest.failed)
		return 0;
	*frame = (struct ttrpc_frame){ stream, type, { length, (uint8_t *)payload } };
	*bytes = rest;
	return 1;
}

struct ttrpc_link *ttrpc_link_get(struct ttrpc_link *link)
{
	link->references++;
	return link;
}

void ttrpc_link_put(struct ttrpc_link *link)
{
	if (--link->references > 0)
		return;
	buffer_fini(&link->in);
	buffer_fini(&link->out);
	free(link);
}

void ttrpc_link_close(struct ttrpc_link *link)
{
	if (!link->watch.active)
		return;
	watch_remove(&link->watch);
	close(link->watch.fd);
	link->receive(link, NULL);
	ttrpc_link_put(link);
}

/* Both of these return false once the link is of no more use. */
static bool flush(struct ttrpc_link *link)
{
	if (link->out.failed)
		return false;
	if (link->out.size > 0) {
		ssize_t count = send(link->watch.fd, link->out.data, link->out.size, MSG_NOSIGNAL);
		if (count < 0 && errno != EAGAIN)
			return false;
		buffer_consume(&link->out, MAX(count, 0));
	}
	return watch_change(&link->watch, EPOLLIN | (link->out.size ? EPOLLOUT : 0)) == 0;
}

static bool receive_frames(struct ttrpc_link *link)
{
	void *room = buffer_reserve(&link->in, READ_SIZE);
	ssize_t count = room ? read(link->watch.fd, room, READ_SIZE) : 0;
	if (count <= 0)
		return count < 0 && errno == EAGAIN;
	buffer_commit(&link->in, count);

	struct reader bytes = reader_of(link->in.data, link->in.size);
	struct ttrpc_frame frame;
	int result = 0;
	while (link->watch.active && (result = ttrpc_frame_parse(&bytes, &frame)) > 0)
		link->receive(link, &frame);
	buffer_consume(&link->in, link->in.size - bytes.left);
	return link->watch.active && result == 0;
}

static void link_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct ttrpc_link *link = ttrpc_link_get(container_of(watch, struct ttrpc_link, watch));

	if (!receive_frames(link) || !flush(link))
		ttrpc_link_close(link);
	ttrpc_link_put(link); // NOLINT(clang-analyzer-unix.Malloc): closing drops another reference
}

struct ttrpc_link *ttrpc_link_open(int socket, void (*receive)(struct ttrpc_link *link,
							       const struct ttrpc_frame *frame))
{
	AUTO(free) struct ttrpc_link *link = calloc(1, sizeof(*link));

	if (!link || watch_add(&link->watch, socket, EPOLLIN, link_ready) < 0) {
		close(socket);
		return NULL;
	}
	link->references = 1;
	link->out.limit = BACKLOG_MAX;
	link->receive = receive;
	return TAKE(link);
}

void ttrpc_link_send(struct ttrpc_link *link, uint32_t stream, enum ttrpc_type type,
		     const ProtobufCMessage *message)
{
	if (!link->watch.active)
		return;

	uint32_t numbers[] = { htonl(protobuf_c_message_get_packed_size(message)), htonl(stream) };
	uint8_t type_and_flags[] = { type, 0 };
	buffer_add(&link->out, numbers, sizeof(numbers));
	buffer_add(&link->out, type_and_flags, sizeof(type_and_flags));
	message_pack(message, &link->out);
	if (!flush(link))
		ttrpc_link_close(link);
}
