#include "serve/daemon/frame.h"

#include "serve/daemon/gunzip.h"

#include <endian.h>

static int gather(void *context, const char *bytes, size_t size, struct error *error)
{
	struct buffer *plain = context;

	if (plain->size + size > JSON_SIZE_MAX)
		return error_raise(error, ERROR_INVALID, "the request is larger than %zu bytes",
				   JSON_SIZE_MAX);
	buffer_add(plain, bytes, size);
	return plain->failed ? -ENOMEM : 0;
}

static int expand(struct reader *message, struct buffer *plain, struct error *error)
{
	AUTO(gunzip_fini) struct gunzip gunzip = { 0 };
	int result = gunzip_add(&gunzip, (const char *)message->next, message->left, gather, plain,
				error)
			     ?: gunzip_finish(&gunzip, error);

	*message = reader_of(plain->data, plain->size);
	return result;
}

/* Returns whether the message is compressed. */
static int unwrap(struct reader *body, bool has_coding, struct error *error)
{
	uint8_t flags = reader_u8(body);
	uint32_t size = reader_be32(body);

	if (body->failed || size != body->left)
		return error_raise(error, ERROR_INVALID, "the request is not one whole frame");
	if (flags & ~(has_coding ? FRAME_COMPRESSED : 0))
		return error_raise(error, ERROR_INVALID, "the request's frame has the flags %#x",
				   flags);
	return flags & FRAME_COMPRESSED;
}

int frame_read_request(struct reader body, bool is_framed, const char *coding, struct json **root,
		       struct error *error)
{
	AUTO(buffer_fini) struct buffer plain = { 0 };
	int result = gunzip_is_needed(coding, error);

	if (result >= 0 && is_framed)
		result = unwrap(&body, result, error);
	if (result > 0)
		result = expand(&body, &plain, error);
	if (result < 0)
		return result;
	if (!body.left)
		body = reader_of("{}", strlen("{}"));
	*root = json_parse("the request", (const char *)body.next, body.left, error);
	if (*root && (*root)->type != JSON_OBJECT)
		json_fail(*root, "expected an object");
	if (*root && json_status(*root) == 0)
		return 0;
	error->kind = ERROR_INVALID;
	return -EINVAL;
}

size_t frame_begin(struct buffer *output, uint8_t flags)
{
	size_t start = output->size;

	buffer_add(output, &flags, sizeof(flags));
	buffer_pack_u32(output, 0);
	return start;
}

void frame_end(struct buffer *output, size_t start)
{
	uint32_t size = htobe32(output->size - start - FRAME_HEADER_SIZE);

	if (!output->failed)
		memcpy(output->data + start + FRAME_HEADER_SIZE - sizeof(size), &size,
		       sizeof(size));
}
