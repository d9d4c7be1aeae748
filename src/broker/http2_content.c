#include "broker/http2_content.h"

enum {
	HELD_MAX = 128 * MIB,
	KEPT_CAPACITY = 256 * KIB,
	/* A byte that says whether the message is compressed, and its size in four. */
	GRPC_PREFIX_SIZE = 5,
};

static size_t held;

bool content_charge(size_t size)
{
	if (held + size > HELD_MAX)
		return false;
	held += size;
	return true;
}

void content_release(size_t size)
{
	held -= size;
}

/* Returns false at a compressed message. */
static bool messages_follow(struct content *content, const uint8_t *bytes, size_t size)
{
	bool is_plain = true;

	for (size_t step; size; bytes += step, size -= step) {
		step = 1;
		if (!content->message_seen)
			is_plain &= *bytes == 0;
		else if (content->message_seen < GRPC_PREFIX_SIZE)
			content->message_size = content->message_size << CHAR_BIT | *bytes;
		else
			step = MIN(size, GRPC_PREFIX_SIZE + (size_t)content->message_size -
						 content->message_seen);
		content->message_seen += step;
		if (content->message_seen == GRPC_PREFIX_SIZE + (size_t)content->message_size)
			content->message_seen = content->message_size = 0;
	}
	return is_plain;
}

/* It is the buffer's capacity that is charged. */
static bool bytes_add(struct buffer *buffer, const uint8_t *bytes, size_t size)
{
	size_t before = buffer->capacity;

	if (held > HELD_MAX)
		return false;
	buffer_add(buffer, bytes, size);
	held += buffer->capacity - before;
	return !buffer->failed;
}

bool content_add(struct content *content, const struct vault *secrets, const uint8_t *bytes,
		 size_t size)
{
	struct buffer *buffer = &content->bytes;
	bool can_mask = !content->is_grpc || messages_follow(content, bytes, size);

	if (content->taken && content->taken >= buffer->size / 2) {
		buffer_consume(buffer, content->taken);
		content->ready -= content->taken;
		content->taken = 0;
	}
	if ((secrets && !can_mask) || !bytes_add(buffer, bytes, size))
		return false;

	size_t tail = secrets ? vault_mask(secrets, buffer->data + content->ready,
					   buffer->size - content->ready)
			      : 0;
	content->ready =
		buffer->size - (content->is_grpc ? MIN(tail, content->message_seen) : tail);
	return true;
}

void content_end(struct content *content)
{
	content->ready = content->bytes.size;
}

size_t content_take(struct content *content, uint8_t *out, size_t most)
{
	size_t size = MIN(most, content->ready - content->taken);

	if (size)
		memcpy(out, content->bytes.data + content->taken, size);
	content->taken += size;
	if (content->taken == content->bytes.size && content->bytes.capacity > KEPT_CAPACITY)
		content_drop(content);
	return size;
}

size_t content_drop(struct content *content)
{
	size_t left = content->bytes.size - content->taken;

	held -= content->bytes.capacity;
	buffer_fini(&content->bytes);
	content->taken = content->ready = 0;
	return left;
}
