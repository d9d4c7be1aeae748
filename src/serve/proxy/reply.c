#include "serve/proxy/reply.h"

#include <errno.h>
#include <microhttpd.h>

#define INTERIM_MAX 16

void reply_tidy(struct reply *reply)
{
	if (reply->taken)
		buffer_consume(&reply->input, reply->taken);
	reply->taken = 0;
}

static bool has_no_body(int status)
{
	return status < MHD_HTTP_OK || status == MHD_HTTP_NO_CONTENT ||
	       status == MHD_HTTP_NOT_MODIFIED;
}

int reply_read_head(struct reply *reply, bool is_for_head)
{
	struct buffer *input = &reply->input;
	struct http_head *head = &reply->head;

	do {
		reply_tidy(reply);

		size_t size =
			input->size ? http_head_size(input->data, input->size, reply->seen) : 0;

		reply->seen = size ? 0 : input->size;
		if ((size ?: input->size) > HTTP_HEAD_MAX / 2)
			return -EBADMSG;
		if (!size)
			return 0;
		if (!http_response_parse(input->data, size, head) ||
		    head->status < MHD_HTTP_CONTINUE || reply->interim_count++ > INTERIM_MAX)
			return -EBADMSG;
		reply->taken = size;
	} while (head->status < MHD_HTTP_OK && head->status != MHD_HTTP_SWITCHING_PROTOCOLS);
	if (!http_body_start(&reply->body, head))
		return -EBADMSG;
	if (is_for_head || has_no_body(head->status))
		reply->body.state = HTTP_BODY_DONE;
	return 1;
}

int reply_read_body(struct reply *reply, struct http_text *piece)
{
	while (reply->body.state != HTTP_BODY_DONE && reply->taken < reply->input.size) {
		const char *start = reply->input.data + reply->taken;
		bool is_content;
		ssize_t size = http_body_step(&reply->body, start, reply->input.size - reply->taken,
					      &is_content);

		if (size < 0)
			return -EBADMSG;
		reply->taken += size;
		*piece = (struct http_text){ start, size };
		if (is_content)
			return 1;
	}
	reply_tidy(reply);
	return 0;
}

void reply_fini_auto(struct reply *reply)
{
	buffer_fini(&reply->input);
}
