/* The input is a guest's stream, in pieces whose size its first byte gives: what was released must
 * never be taken back. It is also a response, and a field's value, for the broker. */
#include "policy/http.h"

#include "base/auto.h"
#include "broker/vault.h"
#include "policy/inspect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool permits(struct inspector *inspector)
{
	return inspector->name[0] != 'e';
}

static void as_stream(const char *bytes, size_t size, size_t step)
{
	struct inspector inspector = { .permits = permits };
	size_t released = 0;

	for (size_t at = 0; at < size; at += step) {
		size_t piece = MIN(step, size - at);

		if (inspector_feed(&inspector, bytes + at, piece) < 0)
			break;
		if (inspector.held > at + piece - released ||
		    (inspector_is_done(&inspector) && inspector.held))
			abort();
		released = at + piece - inspector.held;
	}
	inspector_fini(&inspector);
}

static void as_response(const char *bytes, size_t size)
{
	size_t at = http_head_size(bytes, size, 0);
	struct http_head head;
	struct http_body body;
	bool is_content;

	if (!at || !http_response_parse(bytes, at, &head) || !http_body_start(&body, &head))
		return;
	while (at < size && body.state != HTTP_BODY_DONE) {
		ssize_t step = http_body_step(&body, bytes + at, size - at, &is_content);

		if (step < 0)
			return;
		if (step == 0 || (size_t)step > size - at)
			abort();
		at += (size_t)step;
	}
}

static void as_value(const char *bytes, size_t size)
{
	static const struct secret secret = { .name = "T", .host = "h", .port = 1 };
	static struct vault vault;
	AUTO(buffer_fini) struct buffer out = { 0 };

	if (!vault.count)
		vault_add(&vault, &secret, "abcabcabc", strlen("abcabcabc"));
	vault_swap(&vault, secret.host, secret.port, bytes, size, &out);
	if (vault_mask(&vault, out.data, out.size) > out.size || strstr(out.data, "abcabcabc"))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;
	as_stream((const char *)data + 1, size - 1, data[0] ?: size);
	as_response((const char *)data + 1, size - 1);
	as_value((const char *)data + 1, size - 1);
	return 0;
}
