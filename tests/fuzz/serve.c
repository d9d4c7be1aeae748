/* The input is what a client of `picket serve` may send: a Host, the values of a query, a
 * snapshot's name and a network. It is also a guest's answer to a proxied request, in pieces whose
 * size its first byte gives; and a file of headers for the broker. */
#include "base/auto.h"
#include "base/io.h"
#include "broker/vault.h"
#include "serve/core/snapshots.h"
#include "serve/http/forms.h"
#include "serve/proxy/reply.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void as_values(const char *text)
{
	char id[ID_SIZE], snapshot[NAME_MAX + 1];
	struct strv pairs = { 0 };
	struct ip_range range;
	uint64_t number;
	uint16_t port;
	int64_t time;

	if ((port_host_parse(text, &port, id, sizeof(id)) &&
	     (!port || strlen(id) != ID_SIZE - 1)) ||
	    (snapshot_id_parse(text, snapshot) && strchr(snapshot, '/')) ||
	    (timestamp_parse(text, &time) && time < 0) ||
	    (number_parse(text, UINT16_MAX, &number) && number > UINT16_MAX) ||
	    (range_parse(text, &range) && range.prefix > IP_ADDRESS_BITS) ||
	    (pairs_parse(text, &pairs) == 0 && pairs.count % 2))
		abort();
	strv_fini(&pairs);
}

/* Returns it as it would be stored, or NULL if it is refused. */
static char *network_respell(const char *text, size_t size)
{
	struct error error = { 0 };
	AUTO(json_free) struct json *root = json_parse("network", text, size, &error);
	AUTO(network_fini) struct network network = { 0 };
	struct json_writer writer;

	if (!root)
		return NULL;
	network_read(&network, root, json_get(root, "internet"));
	if (json_status(root) < 0)
		return NULL;
	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	network_write(&network, &writer);
	network_write_internet(&network, &writer, "internet");
	json_end_object(&writer);
	return json_writer_finish(&writer);
}

/* What was accepted must load again, or a restart would lose the sandbox. */
static void as_network(const char *bytes, size_t size)
{
	AUTO(free) char *stored = network_respell(bytes, size);
	AUTO(free) char *again = stored ? network_respell(stored, strlen(stored)) : NULL;

	if (stored && (!again || strcmp(stored, again) != 0))
		abort();
}

static void reply_read(const char *bytes, size_t size, size_t step, struct buffer *body)
{
	AUTO(reply_fini) struct reply reply = { 0 };
	struct http_text piece;
	bool has_head = false;
	int result = 0;

	for (size_t at = 0; result >= 0 && at < size; at += step) {
		buffer_add(&reply.input, bytes + at, MIN(step, size - at));
		if (!has_head)
			has_head = (result = reply_read_head(&reply, false)) > 0;
		while (has_head && (result = reply_read_body(&reply, &piece)) > 0)
			buffer_add(body, piece.start, piece.size);
	}
}

static void as_reply(const char *bytes, size_t size, size_t step)
{
	AUTO(buffer_fini) struct buffer whole = { 0 };
	AUTO(buffer_fini) struct buffer pieced = { 0 };

	reply_read(bytes, size, size, &whole);
	reply_read(bytes, size, step, &pieced);
	if (whole.size != pieced.size ||
	    (whole.size && memcmp(whole.data, pieced.data, whole.size) != 0))
		abort();
}

/* No line may end the request's head. */
static void as_headers(const char *bytes, size_t size)
{
	static const struct secret secret = { SECRET_OF_HEADERS, "file", "host", PORT_HTTPS };
	AUTO(close) int file = memfd_create("headers", MFD_CLOEXEC);
	struct vault vault = { 0 };

	if (io_write_all(file, bytes, size) == 0 && lseek(file, 0, SEEK_SET) == 0 &&
	    vault_read(&vault, &secret, file, &(struct error){ 0 }) == 0) {
		const struct buffer *fields = vault_fields(&vault, secret.host, secret.port);

		if (fields && (*fields->data == '\r' || strstr(fields->data, "\n\r")))
			abort();
	}
	vault_fini(&vault);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = strndup((const char *)data, size);

	if (!text || !size)
		return 0;
	as_values(text);
	as_network((const char *)data, size);
	as_reply((const char *)data + 1, size - 1, data[0] ?: 1);
	as_headers((const char *)data, size);
	return 0;
}
