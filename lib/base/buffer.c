#include "base/buffer.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	FIRST_CAPACITY = 256
};

void buffer_fini(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ .limit = buffer->limit };
}

void *buffer_reserve(struct buffer *buffer, size_t size)
{
	size_t limit = buffer->limit ? buffer->limit : SIZE_MAX / 4;

	if (buffer->failed || buffer->size > limit || size > limit - buffer->size) {
		buffer->failed = true;
		return NULL;
	}

	size_t needed = buffer->size + size + 1;
	if (needed > buffer->capacity) {
		size_t capacity = MAX(needed, MAX(buffer->capacity * 2, FIRST_CAPACITY));
		char *data = realloc(buffer->data, capacity);

		if (!data) {
			buffer->failed = true;
			return NULL;
		}
		buffer->data = data;
		buffer->capacity = capacity;
	}
	return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
	buffer->size += size;
	if (buffer->data)
		buffer->data[buffer->size] = '\0';
}

void buffer_clear(struct buffer *buffer)
{
	buffer->size = 0;
	buffer->failed = false;
	buffer_commit(buffer, 0);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
	size = MIN(size, buffer->size);
	if (!size)
		return;
	buffer->size -= size;
	memmove(buffer->data, buffer->data + size, buffer->size);
	buffer_commit(buffer, 0);
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
	void *room = buffer_reserve(buffer, size);

	if (!room)
		return;
	if (size)
		memcpy(room, bytes, size);
	buffer_commit(buffer, size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	char *room = buffer_reserve(buffer, 0);
	size_t spare = buffer->capacity - buffer->size;
	va_list arguments;

	if (!room)
		return;
	va_start(arguments, format);
	size_t size = vsnprintf(room, spare, format, arguments);
	va_end(arguments);

	room = buffer_reserve(buffer, size);
	if (room && size >= spare) {
		va_start(arguments, format);
		vsnprintf(room, size + 1, format, arguments);
		va_end(arguments);
	}
	buffer_commit(buffer, room ? size : 0);
}

void buffer_pack_u32(struct buffer *buffer, uint32_t value)
{
	buffer_add(buffer, &value, sizeof(value));
}

void buffer_pack_u64(struct buffer *buffer, uint64_t value)
{
	buffer_add(buffer, &value, sizeof(value));
}

void buffer_pack_blob(struct buffer *buffer, const void *bytes, size_t size)
{
	if (size > UINT32_MAX)
		buffer->failed = true;
	buffer_pack_u32(buffer, size);
	buffer_add(buffer, bytes, size);
}

void buffer_pack_string(struct buffer *buffer, const char *text)
{
	if (!text)
		text = "";
	buffer_pack_blob(buffer, text, strlen(text) + 1);
}

bool memory_is_zero(const char *bytes, size_t size)
{
	return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

uint16_t reader_be16(struct reader *reader)
{
	uint16_t value;

	reader_copy(reader, &value, sizeof(value));
	return be16toh(value);
}

uint32_t reader_be32(struct reader *reader)
{
	return be32toh(reader_u32(reader));
}

const void *reader_blob(struct reader *reader, size_t *size)
{
	size_t claimed = reader_u32(reader);
	const void *bytes = reader_take(reader, claimed);

	*size = bytes ? claimed : 0;
	return bytes ? bytes : "";
}

const char *reader_string(struct reader *reader)
{
	size_t size;
	const char *text = reader_blob(reader, &size);

	if (!size || strnlen(text, size) != size - 1) {
		reader->failed = true;
		return "";
	}
	return text;
}

struct reader reader_slice(struct reader *reader, size_t size)
{
	const void *bytes = reader_take(reader, size);

	return reader->failed ? (struct reader){ .failed = true } : reader_of(bytes, size);
}
