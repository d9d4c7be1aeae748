/* The messages of the Connect protocol, in its JSON form. A unary call has a bare one each way. In
 * a stream, each has a frame: a byte of flags, and its size in 32 bits, big-endian. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

#define FRAME_HEADER_SIZE 5

enum frame_flag {
	FRAME_COMPRESSED = 1 << 0,
	FRAME_LAST = 1 << 1, /* it says how the stream has ended */
};

/* Reads a request, which is one JSON object of at most JSON_SIZE_MAX bytes. `coding` is the header
 * that says how it is compressed, or NULL. Bad input is ERROR_INVALID. */
int frame_read_request(struct reader body, bool is_framed, const char *coding, struct json **root,
		       struct error *error);

/* What is appended between these two is the frame's message. */
size_t frame_begin(struct buffer *output, uint8_t flags);
void frame_end(struct buffer *output, size_t start);
