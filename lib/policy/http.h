/*
 * The framing of HTTP/1 messages, for the host check and the credential broker.
 *
 * Both stand between a client and a server that may read a message differently, so whatever has
 * two readings is malformed here: folded lines, a space before a colon, a bare CR, two lengths.
 */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

enum {
	HTTP_HEAD_MAX = 65536
};

enum http_code {
	HTTP_CODE_SWITCHING = 101,
	HTTP_CODE_OK = 200,
	HTTP_CODE_NO_CONTENT = 204,
	HTTP_CODE_NOT_MODIFIED = 304,
	HTTP_CODE_FORBIDDEN = 403,
	HTTP_CODE_BAD_GATEWAY = 502,
};

/* A piece of a message. */
struct http_text {
	const char *start;
	size_t size;
};

struct http_field {
	struct http_text name, value;
};

/* Points into the bytes that were parsed. */
struct http_head {
	struct http_text line; /* the first, without its end */
	struct http_text method, target; /* of a request */
	int status; /* of a response */
	struct http_text fields;
};

bool http_is_token_byte(char c);

/* Ignores case. */
bool http_text_is(struct http_text text, const char *word);

/* Takes the text before the first of `stops` off `rest`, and that byte too. */
struct http_text http_text_cut(struct http_text *rest, const char *stops);

/* Without the blanks at its ends. */
struct http_text http_text_trim(struct http_text text);

/* The size of the head that `bytes` start with, or 0 if it is not whole yet. A head that was not
 * whole in its first `seen` bytes is not searched there again. */
size_t http_head_size(const char *bytes, size_t size, size_t seen);

/* Both take a whole head, and return false if it is malformed. */
bool http_request_parse(const char *bytes, size_t size, struct http_head *out);
bool http_response_parse(const char *bytes, size_t size, struct http_head *out);

/* Takes the first field off a copy of a parsed head's `fields`. Returns false at the end. */
bool http_field_next(struct http_text *fields, struct http_field *field);

/* Finds the first field called `name`. `value` may be NULL. */
bool http_field_find(const struct http_head *head, const char *name, struct http_text *value);

/* Finds the authority in a request's target, unless that is a path or "*". */
bool http_target_authority(const struct http_head *head, struct http_text *authority);

/* Takes off only a port and brackets: anything stranger stays, and then matches no name. */
struct http_text http_authority_host(struct http_text authority);

/* Calls `visit` with each host that a request names, in its target or a Host field, without the
 * port or brackets. Stops at the first that it rejects, and returns false. */
bool http_request_visit_hosts(const struct http_head *head,
			      bool (*visit)(void *context, struct http_text host), void *context);

/* Whether something other than HTTP may follow the request. */
bool http_request_may_switch(const struct http_head *head);

enum http_body_state {
	HTTP_BODY_DONE,
	HTTP_BODY_COUNTED,
	HTTP_BODY_UNTIL_CLOSE,
	HTTP_BODY_CHUNK_START,
	HTTP_BODY_CHUNK_SIZE,
	HTTP_BODY_CHUNK_EXTENSION,
	HTTP_BODY_CHUNK_DATA,
	HTTP_BODY_CHUNK_END,
	HTTP_BODY_TRAILER_START,
	HTTP_BODY_TRAILER,
};

struct http_body {
	enum http_body_state state;
	bool chunked;
	bool after_return; /* the last framing byte was a CR */
	uint64_t left;
};

/* Works out where the body ends. Returns false if that is in doubt. The caller knows which
 * responses have no body whatever their fields say. */
bool http_body_start(struct http_body *body, const struct http_head *head);

/* Steps over a run of at most `size` bytes that is all content, or all framing. Returns its
 * length, or -EBADMSG. Call it while the state is not HTTP_BODY_DONE. */
ssize_t http_body_step(struct http_body *body, const char *bytes, size_t size, bool *is_content);
