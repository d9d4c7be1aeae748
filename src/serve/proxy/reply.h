/* Reads a guest's HTTP answer, which is not trusted, from the bytes that have come so far. */
#pragma once

#include "base/buffer.h"
#include "policy/http.h"

/* All zeroes is one of which nothing has come. */
struct reply {
	struct buffer input; /* append to it */
	struct http_head head; /* points into the input, until the next call */
	struct http_body body;
	size_t taken, seen;
	unsigned interim_count;
};

/* Steps over interim answers but 101. Returns 1 with `head` and `body` set, 0 if more must come,
 * or -EBADMSG. */
int reply_read_head(struct reply *reply, bool is_for_head);

/* Gives the next piece of the body, and returns 1; or 0 if more must come or the body is done; or
 * -EBADMSG. */
int reply_read_body(struct reply *reply, struct http_text *piece);

/* Drops what has been read from the input. */
void reply_tidy(struct reply *reply);

void reply_fini_auto(struct reply *reply);
