#include "policy/inspect.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "policy/address.h"

enum {
	RECORD_CHANGE_CIPHER_SPEC = 20,
	RECORD_APPLICATION_DATA = 23,
	/* A server may ask for the hello once more. */
	HELLOS_MAX = 2,
	HELD_MAX = 2 * HELLO_SIZE_MAX,
	/* How far into another protocol a STARTTLS is looked for. */
	OTHER_WATCHED_SIZE = 4096,
};

/* A server may take any of these for a space in a request's first line (RFC 9112, section 3). */
#define SPACES " \t\v\f\r"

#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n"

/* Each step takes some of the input, or changes the state. */
struct input {
	const char *bytes;
	size_t size;
};

static void refuse(struct inspector *inspector, const char *fault)
{
	inspector->state = INSPECT_REFUSED;
	inspector->fault = fault;
}

static void refuse_nameless(struct inspector *inspector)
{
	inspector->name[0] = '\0';
	inspector->is_nameless = true;
	refuse(inspector, "the TLS hello names no server, which only an address rule allows");
}

/* Lets go of everything so far. */
static void release(struct inspector *inspector, enum inspector_state next)
{
	inspector->state = next;
	inspector->held = 0;
	buffer_fini(&inspector->text);
	inspector->text = (struct buffer){ 0 };
}

static void hold(struct inspector *inspector, struct input *input, size_t size)
{
	inspector->held += size;
	input->bytes += size;
	input->size -= size;
}

static void collect(struct inspector *inspector, struct input *input, size_t size)
{
	buffer_add(&inspector->text, input->bytes, size);
	hold(inspector, input, size);
	if (inspector->text.failed)
		refuse(inspector, "no memory to check the name");
}

/* Collects up to the end of a line, or one byte too many for a head. */
static void collect_line(struct inspector *inspector, struct input *input)
{
	size_t size = MIN(input->size, HTTP_HEAD_MAX + 1 - inspector->text.size);
	const char *end = memchr(input->bytes, '\n', size);

	collect(inspector, input, end ? (size_t)(end - input->bytes) + 1 : size);
}

static bool name_passes(void *context, struct http_text name)
{
	struct inspector *inspector = context;
	struct ip_address address;

	inspector->name[0] = '\0';
	if (ip_address_parse(name.start, name.size, &address))
		ip_format(&address, inspector->name);
	else if (name.size && !hostname_parse(name.start, name.size, inspector->name, NULL))
		refuse(inspector, "malformed server name");
	if (inspector->name[0] && !inspector->permits(inspector))
		refuse(inspector, NULL);
	return inspector->state != INSPECT_REFUSED;
}

static bool is_space(char c)
{
	return c && strchr(SPACES, c);
}

static void step_start(struct inspector *inspector, struct input *input)
{
	char first = input->bytes[0];

	inspector->began_like_tls =
		first >= RECORD_CHANGE_CIPHER_SPEC && first <= TLS_RECORD_HANDSHAKE;
	/* Servers skip blank lines before a request. */
	if (is_space(first) || first == '\n') {
		hold(inspector, input, 1);
		release(inspector, INSPECT_START);
	} else if (inspector->is_http && !inspector->may_switch) {
		inspector->state = INSPECT_HEAD;
	} else {
		inspector->state =
			first == TLS_RECORD_HANDSHAKE ? INSPECT_RECORD_HEADER : INSPECT_METHOD;
	}
}

static void step_method(struct inspector *inspector, struct input *input)
{
	size_t size = 0;

	while (size < input->size && size <= HTTP_HEAD_MAX &&
	       http_is_token_byte(input->bytes[size]))
		size++;
	if (inspector->text.size + size >= HTTP_HEAD_MAX)
		release(inspector, INSPECT_DONE);
	else if (size)
		collect(inspector, input, size);
	else if (is_space(input->bytes[0]))
		inspector->state = INSPECT_LINE;
	else
		release(inspector, INSPECT_OTHER);
}

/* Whether some server might take the line for a request, however badly it is formed. */
static bool line_might_be_http(const struct buffer *line, bool whole)
{
	const char *target = line->data + strcspn(line->data, SPACES);

	target += strspn(target, SPACES);
	if (!whole)
		return *target == '/' || strncasecmp(target, "http", strlen("http")) == 0;
	for (const char *at = target; at < line->data + line->size; at++)
		if (strncasecmp(at, "HTTP/", strlen("HTTP/")) == 0)
			return true;
	return strncmp(line->data, "GET /", strlen("GET /")) == 0;
}

static void step_line(struct inspector *inspector, struct input *input)
{
	const struct buffer *line = &inspector->text;

	collect_line(inspector, input);
	if (line->failed)
		return;

	bool whole = line->data[line->size - 1] == '\n';
	if (!whole && line->size <= HTTP_HEAD_MAX)
		return;
	if (strcmp(line->data, HTTP2_PREFACE) == 0) {
		/* Its hosts are compressed. Shared front ends listen on 80, and gRPC elsewhere. */
		if (inspector->port == PORT_HTTP)
			refuse(inspector, "cleartext HTTP/2 hides its host");
		else
			release(inspector, INSPECT_DONE);
	} else if (!line_might_be_http(line, whole)) {
		release(inspector, INSPECT_OTHER);
	} else if (line->size > HTTP_HEAD_MAX) {
		refuse(inspector, "HTTP request head too long");
	} else {
		inspector->state = INSPECT_HEAD;
	}
}

static void step_head(struct inspector *inspector, struct input *input)
{
	const struct buffer *text = &inspector->text;
	size_t seen = text->size;
	struct http_head head;

	collect_line(inspector, input);
	if (text->size > HTTP_HEAD_MAX)
		refuse(inspector, "HTTP request head too long");
	if (inspector->state == INSPECT_REFUSED || !http_head_size(text->data, text->size, seen))
		return;

	if (!http_request_parse(text->data, text->size, &head) ||
	    !http_body_start(&inspector->body, &head)) {
		refuse(inspector, "malformed HTTP request");
	} else if (http_request_visit_hosts(&head, name_passes, inspector)) {
		inspector->is_http = true;
		inspector->may_switch = http_request_may_switch(&head);
		release(inspector,
			inspector->body.state == HTTP_BODY_DONE ? INSPECT_START : INSPECT_BODY);
	}
}

static void step_body(struct inspector *inspector, struct input *input)
{
	bool is_content;
	ssize_t size = http_body_step(&inspector->body, input->bytes, input->size, &is_content);

	if (size < 0) {
		refuse(inspector, "malformed HTTP request");
		return;
	}
	hold(inspector, input, (size_t)size);
	release(inspector, inspector->body.state == HTTP_BODY_DONE ? INSPECT_START : INSPECT_BODY);
}

static void step_record_header(struct inspector *inspector, struct input *input)
{
	const uint8_t *header = inspector->record_header;
	bool between_messages = !inspector->text.size;
	/* The protocol around a hello may frame the later records too. */
	bool may_be_other = !inspector->is_tls ||
			    (inspector->is_wrapped && inspector->hellos && between_messages);

	inspector->record_header[inspector->record_header_size++] = (uint8_t)input->bytes[0];
	hold(inspector, input, 1);
	if (inspector->record_header_size == 2 && header[1] != TLS_VERSION_MAJOR && may_be_other) {
		inspector->record_header_size = 0;
		release(inspector, inspector->is_tls ? INSPECT_DONE : INSPECT_OTHER);
		return;
	}
	inspector->is_tls |= inspector->record_header_size == 2;
	if (inspector->record_header_size < TLS_RECORD_HEADER_SIZE)
		return;

	inspector->record_header_size = 0;
	inspector->record_left = (size_t)header[3] << 8 | header[4];
	inspector->in_hello = header[0] == TLS_RECORD_HANDSHAKE;
	if (!inspector->record_left || inspector->held > HELD_MAX ||
	    (!inspector->in_hello && !between_messages))
		refuse(inspector, "malformed TLS hello");
	else if (header[0] == RECORD_APPLICATION_DATA)
		release(inspector, INSPECT_DONE);
	else
		inspector->state = INSPECT_RECORD;
}

/* An address in the place of the name gets a server's default site, as no name does. */
static bool names_a_server(struct reader name)
{
	struct ip_address address;

	return name.left && !ip_address_parse((const char *)name.next, name.left, &address);
}

static void hello_judge(struct inspector *inspector)
{
	struct reader name;

	if (inspector->record_left ||
	    !hello_server_name(inspector->text.data, inspector->text.size, &name))
		refuse(inspector, "malformed TLS hello");
	else if (inspector->needs_name && !names_a_server(name))
		refuse_nameless(inspector);
	else if (name_passes(inspector, (struct http_text){ (const char *)name.next, name.left }))
		release(inspector,
			++inspector->hellos < HELLOS_MAX ? INSPECT_RECORD_HEADER : INSPECT_DONE);
}

static void step_record(struct inspector *inspector, struct input *input)
{
	size_t size = MIN(input->size, inspector->record_left);
	enum inspector_state next =
		size < inspector->record_left ? INSPECT_RECORD : INSPECT_RECORD_HEADER;

	inspector->record_left -= size;
	if (!inspector->in_hello) {
		hold(inspector, input, size);
		release(inspector, next);
		return;
	}
	inspector->state = next;
	collect(inspector, input, size);
	if (inspector->state == INSPECT_REFUSED)
		return;

	long whole = hello_size(inspector->text.data, inspector->text.size);
	if (whole < 0 && inspector->hellos)
		release(inspector, INSPECT_DONE); /* the server has taken the first hello */
	else if (whole < 0 || (whole && inspector->text.size > (size_t)whole))
		refuse(inspector, "malformed TLS hello");
	else if (inspector->text.size == (size_t)whole)
		hello_judge(inspector);
}

static void step_other(struct inspector *inspector, struct input *input)
{
	inspector->other_size += input->size;
	hold(inspector, input, input->size);
	release(inspector,
		inspector->other_size < OTHER_WATCHED_SIZE ? INSPECT_OTHER : INSPECT_DONE);
}

static void step(struct inspector *inspector, struct input *input)
{
	static void (*const steps[])(struct inspector *, struct input *) = {
		[INSPECT_START] = step_start,	[INSPECT_METHOD] = step_method,
		[INSPECT_LINE] = step_line,	[INSPECT_HEAD] = step_head,
		[INSPECT_BODY] = step_body,	[INSPECT_RECORD_HEADER] = step_record_header,
		[INSPECT_RECORD] = step_record, [INSPECT_OTHER] = step_other,
	};

	steps[inspector->state](inspector, input);
}

static bool is_undecided(const struct inspector *inspector)
{
	switch (inspector->state) {
	case INSPECT_METHOD:
	case INSPECT_LINE:
	case INSPECT_OTHER:
		return true;
	default:
		return inspector->state == INSPECT_RECORD_HEADER && !inspector->is_tls;
	}
}

/* Goes on within the record whose first `size` bytes end the window. Those that an earlier feed
 * has let go are of no use to a server without the rest. */
static void hello_enter(struct inspector *inspector, size_t size, size_t fed)
{
	const uint8_t *record = inspector->window + HELLO_WINDOW_SIZE - size;
	struct input begun = { (const char *)record + TLS_RECORD_HEADER_SIZE,
			       size - TLS_RECORD_HEADER_SIZE };

	inspector->is_tls = inspector->is_wrapped = inspector->in_hello = true;
	inspector->record_left = (size_t)record[3] << 8 | record[4];
	release(inspector, INSPECT_RECORD);
	step_record(inspector, &begun);
	inspector->held = MIN(size, fed);
}

/* A hello may follow STARTTLS or any other preamble, in the same write or split over many. So
 * while the protocol is unknown, the stream is taken a byte at a time. */
static void step_watching(struct inspector *inspector, struct input *input, size_t fed)
{
	struct input byte = { input->bytes, 1 };

	step(inspector, &byte);
	if (byte.size)
		return;
	memmove(inspector->window, inspector->window + 1, HELLO_WINDOW_SIZE - 1);
	inspector->window[HELLO_WINDOW_SIZE - 1] = (uint8_t)*input->bytes++;
	input->size--;
	if (!is_undecided(inspector))
		return;

	size_t opening = hello_opening_size(inspector->window, inspector->began_like_tls);

	if (opening)
		hello_enter(inspector, opening, fed + 1);
	else if (inspector->needs_name && hello_is_ssl2(inspector->window))
		refuse_nameless(inspector);
}

int inspector_feed(struct inspector *inspector, const void *bytes, size_t size)
{
	struct input input = { bytes, size };

	while (input.size && inspector->state < INSPECT_DONE) {
		if (is_undecided(inspector))
			step_watching(inspector, &input, size - input.size);
		else
			step(inspector, &input);
	}

	/* The client of another protocol may be waiting for an answer to this very word. No HTTP
	 * server acts on half of a first line. */
	if (inspector->state == INSPECT_METHOD || inspector->state == INSPECT_LINE)
		inspector->held = 0;
	return inspector->state == INSPECT_REFUSED ? -EACCES : 0;
}

void inspector_fini(struct inspector *inspector)
{
	release(inspector, INSPECT_DONE);
}
