#include "policy/http.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#define VERSION_PREFIX "HTTP/1."

enum {
	VERSION_SIZE = sizeof(VERSION_PREFIX "1") - 1,
	STATUS_MAX = 999,
	STATUS_MIN = 100,
	DELETE = 0x7f,
};

bool http_is_token_byte(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
	       (c && strchr("!#$%&'*+-.^_`|~", c));
}

bool http_text_is(struct http_text text, const char *word)
{
	return text.size == strlen(word) && strncasecmp(text.start, word, text.size) == 0;
}

static struct http_text text_skip(struct http_text text, size_t count)
{
	return (struct http_text){ text.start + count, text.size - count };
}

struct http_text http_text_cut(struct http_text *rest, const char *stops)
{
	struct http_text front = { rest->start, 0 };

	while (front.size < rest->size &&
	       !(front.start[front.size] && strchr(stops, front.start[front.size])))
		front.size++;
	*rest = text_skip(*rest, MIN(front.size + 1, rest->size));
	return front;
}

struct http_text http_text_trim(struct http_text text)
{
	while (text.size && isblank((unsigned char)text.start[0]))
		text = text_skip(text, 1);
	while (text.size && isblank((unsigned char)text.start[text.size - 1]))
		text.size--;
	return text;
}

static struct http_text line_cut(struct http_text *rest)
{
	struct http_text line = http_text_cut(rest, "\n");

	if (line.size && line.start[line.size - 1] == '\r')
		line.size--;
	return line;
}

static bool is_token(struct http_text text)
{
	for (size_t i = 0; i < text.size; i++)
		if (!http_is_token_byte(text.start[i]))
			return false;
	return text.size;
}

static bool has_controls(struct http_text text)
{
	for (size_t i = 0; i < text.size; i++)
		if (((unsigned char)text.start[i] < ' ' && text.start[i] != '\t') ||
		    text.start[i] == DELETE)
			return true;
	return false;
}

static bool is_version(struct http_text text)
{
	return text.size == VERSION_SIZE && !memcmp(text.start, VERSION_PREFIX, VERSION_SIZE - 1) &&
	       isdigit((unsigned char)text.start[VERSION_SIZE - 1]);
}

static bool decimal_parse(struct http_text text, uint64_t *out)
{
	uint64_t value = 0;

	for (size_t i = 0; i < text.size; i++)
		if (!isdigit((unsigned char)text.start[i]) ||
		    __builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, text.start[i] - '0', &value))
			return false;
	*out = value;
	return text.size;
}

size_t http_head_size(const char *bytes, size_t size, size_t seen)
{
	for (size_t at = MAX(seen, 1); at < size; at++)
		if (bytes[at] == '\n' &&
		    (bytes[at - 1] == '\n' || (at > 1 && !memcmp(bytes + at - 2, "\n\r", 2))))
			return at + 1;
	return 0;
}

static bool head_parse(const char *bytes, size_t size, struct http_head *head)
{
	struct http_text rest = { bytes, size };
	struct http_text line;

	*head = (struct http_head){ .line = line_cut(&rest) };
	head->fields = rest;
	while ((line = line_cut(&rest)).size)
		if (has_controls(line) || !memchr(line.start, ':', line.size) ||
		    !is_token(http_text_cut(&line, ":")))
			return false;
	return !has_controls(head->line);
}

bool http_request_parse(const char *bytes, size_t size, struct http_head *out)
{
	struct http_head head;

	if (!head_parse(bytes, size, &head))
		return false;

	struct http_text rest = head.line;
	head.method = http_text_cut(&rest, " ");
	head.target = http_text_cut(&rest, " \t");
	if (!is_token(head.method) || !head.target.size || !is_version(rest))
		return false;
	*out = head;
	return true;
}

bool http_response_parse(const char *bytes, size_t size, struct http_head *out)
{
	struct http_head head;
	uint64_t status;

	if (!head_parse(bytes, size, &head))
		return false;

	struct http_text rest = head.line;
	if (!is_version(http_text_cut(&rest, " ")) ||
	    !decimal_parse(http_text_cut(&rest, " "), &status) || status < STATUS_MIN ||
	    status > STATUS_MAX)
		return false;
	head.status = (int)status;
	*out = head;
	return true;
}

bool http_field_next(struct http_text *fields, struct http_field *field)
{
	struct http_text line = line_cut(fields);

	field->name = http_text_cut(&line, ":");
	field->value = http_text_trim(line);
	return field->name.size;
}

bool http_field_find(const struct http_head *head, const char *name, struct http_text *value)
{
	struct http_text fields = head->fields;
	struct http_field field;

	while (http_field_next(&fields, &field)) {
		if (!http_text_is(field.name, name))
			continue;
		if (value)
			*value = field.value;
		return true;
	}
	return false;
}

struct http_text http_authority_host(struct http_text authority)
{
	size_t end = authority.size;

	while (end && isdigit((unsigned char)authority.start[end - 1]))
		end--;
	if (end && authority.start[end - 1] == ':')
		authority.size = end - 1;
	if (authority.size > 2 && authority.start[0] == '[' &&
	    authority.start[authority.size - 1] == ']')
		return (struct http_text){ authority.start + 1, authority.size - 2 };
	return authority;
}

bool http_target_authority(const struct http_head *head, struct http_text *authority)
{
	struct http_text rest = head->target;

	if (rest.start[0] == '/' || http_text_is(rest, "*"))
		return false;

	struct http_text scheme = http_text_cut(&rest, ":");
	if (is_token(scheme) && rest.size >= 2 && memcmp(rest.start, "//", 2) == 0) {
		rest = text_skip(rest, 2);
		*authority = http_text_cut(&rest, "/?");
	} else {
		*authority = head->target;
	}
	return true;
}

bool http_request_visit_hosts(const struct http_head *head,
			      bool (*visit)(void *context, struct http_text host), void *context)
{
	struct http_text fields = head->fields;
	struct http_text authority;
	struct http_field field;

	if (http_target_authority(head, &authority) &&
	    !visit(context, http_authority_host(authority)))
		return false;
	while (http_field_next(&fields, &field))
		if (http_text_is(field.name, "Host") &&
		    !visit(context, http_authority_host(field.value)))
			return false;
	return true;
}

bool http_request_may_switch(const struct http_head *head)
{
	return http_text_is(head->method, "CONNECT") || http_field_find(head, "Upgrade", NULL);
}

/* A length may be repeated, in one field or several. */
static bool length_parse(struct http_text list, bool *counted, uint64_t *length)
{
	do {
		uint64_t earlier = *length;

		if (!decimal_parse(http_text_trim(http_text_cut(&list, ",")), length) ||
		    (*counted && *length != earlier))
			return false;
		*counted = true;
	} while (list.size);
	return true;
}

bool http_body_start(struct http_body *body, const struct http_head *head)
{
	struct http_text fields = head->fields;
	struct http_field field;
	bool counted = false;
	bool chunked = false;
	uint64_t length = 0;

	while (http_field_next(&fields, &field)) {
		if (http_text_is(field.name, "Transfer-Encoding")) {
			if (chunked || !http_text_is(field.value, "chunked"))
				return false;
			chunked = true;
		} else if (http_text_is(field.name, "Content-Length")) {
			if (!length_parse(field.value, &counted, &length))
				return false;
		}
	}
	if (counted && chunked)
		return false;

	*body = (struct http_body){ .chunked = chunked, .left = length };
	if (chunked)
		body->state = HTTP_BODY_CHUNK_START;
	else if (length)
		body->state = HTTP_BODY_COUNTED;
	else if (head->status && !counted)
		body->state = HTTP_BODY_UNTIL_CLOSE;
	return true;
}

static bool chunk_line_ended(struct http_body *body)
{
	switch (body->state) {
	case HTTP_BODY_CHUNK_SIZE:
	case HTTP_BODY_CHUNK_EXTENSION:
		body->state = body->left ? HTTP_BODY_CHUNK_DATA : HTTP_BODY_TRAILER_START;
		return true;
	case HTTP_BODY_CHUNK_END:
		body->state = HTTP_BODY_CHUNK_START;
		return true;
	case HTTP_BODY_TRAILER:
		body->state = HTTP_BODY_TRAILER_START;
		return true;
	case HTTP_BODY_TRAILER_START:
		body->state = HTTP_BODY_DONE;
		return true;
	default:
		return false;
	}
}

static bool chunk_size_byte(struct http_body *body, unsigned char c)
{
	if (!isxdigit(c)) {
		bool follows_size = body->state == HTTP_BODY_CHUNK_SIZE;

		body->state = HTTP_BODY_CHUNK_EXTENSION;
		return follows_size && (c == ';' || isblank(c));
	}
	body->state = HTTP_BODY_CHUNK_SIZE;
	if (__builtin_mul_overflow(body->left, 16, &body->left))
		return false;
	body->left += (unsigned)(isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
	return true;
}

/* Lines of chunked framing end in CR LF and nothing else. */
static bool chunk_framing_byte(struct http_body *body, unsigned char c)
{
	bool after_return = body->after_return;

	body->after_return = c == '\r';
	if (after_return || c == '\n')
		return after_return && c == '\n' && chunk_line_ended(body);
	if (c == '\r')
		return true;
	if (body->state == HTTP_BODY_CHUNK_START || body->state == HTTP_BODY_CHUNK_SIZE)
		return chunk_size_byte(body, c);
	if (body->state == HTTP_BODY_TRAILER_START)
		body->state = HTTP_BODY_TRAILER;
	return body->state != HTTP_BODY_CHUNK_END;
}

ssize_t http_body_step(struct http_body *body, const char *bytes, size_t size, bool *is_content)
{
	size_t used = 0;

	*is_content = true;
	if (body->state == HTTP_BODY_UNTIL_CLOSE)
		return (ssize_t)size;
	if (body->state == HTTP_BODY_COUNTED || body->state == HTTP_BODY_CHUNK_DATA) {
		used = MIN(size, body->left);
		body->left -= used;
		if (!body->left)
			body->state = body->chunked ? HTTP_BODY_CHUNK_END : HTTP_BODY_DONE;
		return (ssize_t)used;
	}

	*is_content = false;
	while (used < size && body->state != HTTP_BODY_CHUNK_DATA && body->state != HTTP_BODY_DONE)
		if (!chunk_framing_byte(body, (unsigned char)bytes[used++]))
			return -EBADMSG;
	return (ssize_t)used;
}
