#include "policy/inspect.h"

#include <openssl/ssl.h>
#include <string.h>

#include "base/auto.h"
#include "unit.h"

#define GOOD "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n"
#define EVIL "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: good.test\r\n"
#define UPGRADE "GET / HTTP/1.1\r\nHost: good.test\r\nUpgrade: websocket\r\n\r\n"

enum {
	RECORD_MAX = 16384
};

struct outcome {
	bool refused;
	size_t released;
};

static bool permits(struct inspector *inspector)
{
	return strcmp(inspector->name, "good.test") == 0;
}

static struct outcome feed(const char *bytes, size_t size, size_t step)
{
	struct inspector inspector = { .permits = permits, .port = 80, .needs_name = true };
	struct outcome outcome = { 0 };

	for (size_t at = 0; at < size && !outcome.refused; at += step) {
		size_t piece = MIN(step, size - at);

		outcome.refused = inspector_feed(&inspector, bytes + at, piece) < 0;
		if (!outcome.refused)
			outcome.released = at + piece - inspector.held;
	}
	inspector_fini(&inspector);
	return outcome;
}

/* However the bytes are split, they all pass; or they are refused before the name has left. */
static void expect(const char *bytes, size_t size, bool passes)
{
	const char *evil = memmem(bytes, size, "Host: evil", strlen("Host: evil"));

	for (size_t step = 1; step < 2 * size; step += 1 + step / 2) {
		struct outcome outcome = feed(bytes, size, step);

		ck_assert_msg(outcome.refused != passes, "step %zu of %.200s", step, bytes);
		if (passes)
			ck_assert_uint_eq(outcome.released, size);
		else if (evil)
			ck_assert_uint_le(outcome.released, (size_t)(evil - bytes));
	}
}

UNIT_TEST(requests_for_a_permitted_host_and_other_protocols_pass)
{
	static const char *const cases[] = {
		GOOD GOOD,
		"GET / HTTP/1.0\n\n",
		"GET http://GOOD.test.:80/a HTTP/1.1\r\nhost:good.test:80 \r\n\r\n",
		POST "Content-Length: 35\r\n\r\n" EVIL GOOD,
		POST "Transfer-Encoding: chunked\r\n\r\n23;x=y\r\n" EVIL
		     "\r\n0\r\nA: b\r\n\r\n" GOOD,
		UPGRADE "\x81\x85mask12345",
		"ping",
		"QUIT\r\n",
		"EHLO client\r\nMAIL FROM:<a@b>\r\n",
		"SSH-2.0-OpenSSH_9.2p1 Debian\r\n",
		"*1\r\n$4\r\nPING\r\n",
		"\x16\x01\x02 a length that looks like a record",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect(cases[i], strlen(cases[i]), true);
}

UNIT_TEST(another_host_is_refused_wherever_it_hides)
{
	static const char *const cases[] = {
		EVIL,
		"\r\n" EVIL,
		GOOD EVIL,
		UPGRADE EVIL,
		GOOD "junk\r\n" EVIL,
		POST "Content-Length: 1\r\n\r\nx" EVIL,
		POST "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n" EVIL,
		POST "Host: evil.test\r\n\r\n",
		POST " evil.test\r\n\r\n",
		POST "X: y\rHost: evil.test\r\n\r\n",
		POST "Host : evil.test\r\n\r\n",
		POST "Content-Length: 35\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" EVIL,
		POST "Content-Length: 0\r\nContent-Length: 35\r\n\r\n" EVIL,
		POST "Transfer-Encoding: chunked\r\n\r\n0\n\n" EVIL,
		"GET http://evil.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n",
		"GET http://good.test:1@evil.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n",
		"CONNECT evil.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n",
		"get  /\thttp/1.1\r\nHost: evil.test\r\n\r\n",
		"GET\v/ HTTP/1.1\r\nHost: evil.test\r\n\r\n",
		"GET\r/ HTTP/1.1\r\nHost: evil.test\r\n\r\n",
		"\f" EVIL,
		"GET /\r\nHost: evil.test\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect(cases[i], strlen(cases[i]), false);
}

UNIT_TEST(a_head_cannot_grow_without_bound)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	buffer_printf(&text, POST "X: %*s", HTTP_HEAD_MAX, "");
	expect(text.data, text.size, false);
	buffer_clear(&text);
	buffer_printf(&text, "GET /%0*d", HTTP_HEAD_MAX, 0);
	expect(text.data, text.size, false);
	buffer_clear(&text);
	buffer_printf(&text, "%0*d", 2 * HTTP_HEAD_MAX, 0);
	expect(text.data, text.size, true);
}

/* OpenSSL's own ClientHello, made large by protocol names, in records of `record_size`. */
static void hello_add(struct buffer *out, const char *name, size_t record_size)
{
	unsigned char protocols[8 * 256];
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL *ssl = SSL_new(context);
	char *bytes;

	memset(protocols, 255, sizeof(protocols));
	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_alpn_protos(ssl, protocols, sizeof(protocols));
	SSL_set_tlsext_host_name(ssl, name);
	SSL_connect(ssl);

	size_t size = (size_t)BIO_get_mem_data(SSL_get_wbio(ssl), &bytes);
	ck_assert_uint_gt(size, sizeof(protocols));
	for (size_t at = TLS_RECORD_HEADER_SIZE; at < size; at += record_size) {
		size_t piece = MIN(record_size, size - at);

		buffer_add(out, (uint8_t[]){ 22, 3, 1, piece >> 8, piece & 0xff },
			   TLS_RECORD_HEADER_SIZE);
		buffer_add(out, bytes + at, piece);
	}
	SSL_free(ssl);
	SSL_CTX_free(context);
}

UNIT_TEST(a_hello_is_judged_whole_however_it_is_split)
{
	static const char *const names[] = { "good.test", NULL, "evil.test", "192.0.2.1" };

	for (size_t record_size = 1; record_size <= RECORD_MAX; record_size *= 4) {
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			AUTO(buffer_fini) struct buffer hello = { 0 };

			hello_add(&hello, names[i], record_size);
			expect(hello.data, hello.size, i == 0);
			ck_assert_uint_eq(feed(hello.data, hello.size - 1, 1).released, 0);
		}
	}
}

UNIT_TEST(a_second_hello_is_judged_too)
{
	AUTO(buffer_fini) struct buffer stream = { 0 };

	hello_add(&stream, "good.test", RECORD_MAX);
	buffer_add(&stream, "\x14\x03\x03\x00\x01\x01", 6);
	hello_add(&stream, "evil.test", 1);
	expect(stream.data, stream.size, false);
}

UNIT_TEST(a_hello_after_starttls_is_judged)
{
	struct inspector inspector = { .permits = permits };
	AUTO(buffer_fini) struct buffer hello = { 0 };

	hello_add(&hello, "evil.test", RECORD_MAX);
	ck_assert_int_eq(inspector_feed(&inspector, "STARTTLS\r\n", strlen("STARTTLS\r\n")), 0);
	ck_assert_int_eq(inspector_feed(&inspector, hello.data, hello.size), -EACCES);
	ck_assert_str_eq(inspector.name, "evil.test");
	inspector_fini(&inspector);
}

UNIT_TEST(a_hello_needs_its_name_whatever_comes_before_it)
{
	static const char *const preambles[] = {
		"STARTTLS\r\n",
		"no line's end",
		"word",
		"<starttls/>",
		" \r\n",
		"\x16",
		"\x15\x03\x01\x01\x02 an alert",
		"CONNECT good.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n",
	};
	static const char *const names[] = { "good.test", NULL, "evil.test" };

	for (size_t i = 0; i < ARRAY_SIZE(preambles) * ARRAY_SIZE(names); i++) {
		for (size_t record_size = 1; record_size <= RECORD_MAX; record_size *= 128) {
			AUTO(buffer_fini) struct buffer stream = { 0 };

			buffer_add_text(&stream, preambles[i / ARRAY_SIZE(names)]);
			hello_add(&stream, names[i % ARRAY_SIZE(names)], record_size);
			expect(stream.data, stream.size, i % ARRAY_SIZE(names) == 0);
		}
	}
}

UNIT_TEST(a_hello_in_an_odd_record_needs_its_name_too)
{
	static const char ssl2[] = "\x80\x1c\x01\x03\x03\x00\x03\x00\x00\x00\x10\x00\x00\x2f"
				   "0123456789abcdef";
	AUTO(buffer_fini) struct buffer hello = { 0 };

	expect(ssl2, sizeof(ssl2) - 1, false);
	hello_add(&hello, NULL, RECORD_MAX);
	hello.data[1] = 2;
	expect(hello.data, hello.size, false);
}

UNIT_TEST(an_address_rule_asks_for_no_name)
{
	struct inspector inspector = { .permits = permits };
	AUTO(buffer_fini) struct buffer hello = { 0 };

	hello_add(&hello, NULL, RECORD_MAX);
	ck_assert_int_eq(inspector_feed(&inspector, hello.data, hello.size), 0);
	ck_assert_uint_eq(inspector.held, 0);
	inspector_fini(&inspector);
}
