/* What becomes of header and trailer fields on their way through the broker. Both protocols keep
 * them as HTTP/1 spells them, and each function appends lines that end in CR LF. */
#pragma once

#include "broker/exchange.h"

enum {
	FIELDS_MAX = 4 * HTTP_HEAD_MAX
};

/* Leaves one Host, and puts the secrets in. With `is_strict` it leaves out Connection, and any
 * offer to turn to a protocol that has requests of its own. */
void fields_of_request(const struct exchange *exchange, struct http_text fields, bool is_strict,
		       struct buffer *out);

/* Leaves out those that a server might take for headers that have been judged. */
void fields_of_request_trailer(const struct exchange *exchange, struct http_text fields,
			       struct buffer *out);

/* For a response's head or trailer: masks the secrets. */
void fields_of_response(const struct exchange *exchange, struct http_text fields,
			struct buffer *out);

/* Why a response with a body and these fields cannot be passed on, or NULL. */
const char *fields_obstacle(const struct exchange *exchange, struct http_text fields);

/* Whether a field of that name has `word` in its list. */
bool fields_list(struct http_text fields, const char *name, const char *word);
