#include "policy/proxy.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/macro.h"

#define SCHEME "http://"
#define EXAMPLE "write it like http://USER:PASSWORD@proxy.example.org:3128"
#define SEPARATORS ", \t\r\n"

enum {
	BASE64_BITS = 6,
	BASE64_GROUP = 4,
};

/* A password may hold "@" and "/" as they are, so the login ends at the last "@". */
static const char *login_start(const char *text)
{
	const char *scheme_end = strstr(text, "://");

	text += strspn(text, " \t");
	return scheme_end && text + strcspn(text, ":@") == scheme_end ? scheme_end + strlen("://")
								      : text;
}

static bool login_decode(const char *text, const char *end, char login[static PROXY_LOGIN_SIZE])
{
	size_t size = 0;

	for (; text < end && size < PROXY_LOGIN_SIZE - 2; size++) {
		bool is_escape = end - text > 2 && *text == '%' &&
				 isxdigit((unsigned char)text[1]) &&
				 isxdigit((unsigned char)text[2]);

		login[size] =
			is_escape ? (char)strtol((char[]){ text[1], text[2], 0 }, NULL, HEXADECIMAL)
				  : *text;
		text += is_escape ? strlen("%XX") : 1;
		if (!login[size])
			return false;
	}
	if (!memchr(login, ':', size))
		login[size++] = ':';
	login[size] = '\0';
	return text == end;
}

/* Takes a port off the end. That of an IPv6 address follows its brackets. */
static bool port_cut(const char *text, size_t *length, uint16_t *port)
{
	const char *colon = memrchr(text, ':', *length);

	if (!colon || (memchr(text, ':', colon - text) && colon[-1] != ']'))
		return true;

	size_t whole = *length;
	*length = colon - text;
	return ip_port_parse(colon + 1, whole - *length - 1, port);
}

int proxy_parse(const char *text, struct proxy *out, struct error *error)
{
	const char *start = login_start(text), *at = strrchr(start, '@');
	const char *host = at ? at + 1 : start;
	size_t length = strcspn(host, "/ \t\r\n");
	struct proxy proxy = { .port = PORT_HTTP };
	struct ip_address address;

	text += strspn(text, " \t");
	if (start != text && strncasecmp(text, SCHEME, strlen(SCHEME)) != 0)
		return error_set(error, -EINVAL, "only an " SCHEME " proxy can be used; " EXAMPLE);
	if (at && !login_decode(start, at, proxy.login))
		return error_set(error, -EINVAL, "the login holds a null, or is over %d bytes",
				 PROXY_LOGIN_SIZE - 2);
	if (host[length + strspn(host + length, "/ \t\r\n")])
		return error_set(error, -EINVAL, "a proxy has no path; " EXAMPLE);
	if (!port_cut(host, &length, &proxy.port))
		return error_set(error, -EINVAL, "the port is not from 1 to 65535; " EXAMPLE);
	if (ip_address_parse(host, length, &address))
		ip_format(&address, proxy.host);
	else if (!hostname_parse(host, length, proxy.host, NULL))
		return error_set(error, -EINVAL, "the host is not a name or an address; " EXAMPLE);
	*out = proxy;
	return 0;
}

char *proxy_without_login(const char *text)
{
	const char *start = login_start(text), *at = strrchr(start, '@');
	char *shown;

	if (!at)
		return strdup(text);
	return asprintf(&shown, "%.*s***%s", (int)(start - text), text, at) < 0 ? NULL : shown;
}

/* The warden links no library that has this, since each would slow every start. */
static void base64_add(struct buffer *out, const char *text)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	unsigned held = 0, written = 0;

	for (int bits = 0; *text || bits > 0; bits -= BASE64_BITS, written++) {
		if (bits < BASE64_BITS && *text) {
			held = held << CHAR_BIT | (unsigned char)*text++;
			bits += CHAR_BIT;
		}
		buffer_add(out, &digits[(held << BASE64_BITS >> bits) % (1U << BASE64_BITS)], 1);
	}
	for (; written % BASE64_GROUP; written++)
		buffer_add_text(out, "=");
}

void proxy_add_authorization(const struct proxy *proxy, struct buffer *head)
{
	if (!proxy->login[0])
		return;
	buffer_add_text(head, "Proxy-Authorization: Basic ");
	base64_add(head, proxy->login);
	buffer_add_text(head, "\r\n");
}

struct exception {
	bool is_all, is_range;
	struct ip_range range;
	char name[HOSTNAME_SIZE];
	uint16_t port;
};

static bool range_parse(const char *text, size_t length, struct ip_range *range)
{
	const char *slash = memchr(text, '/', length);
	char *end;

	range->prefix = IP_ADDRESS_BITS;
	if (!ip_address_parse(text, slash ? (size_t)(slash - text) : length, &range->base))
		return false;
	if (!slash)
		return true;

	unsigned long bits = strtoul(slash + 1, &end, DECIMAL);
	unsigned before = ip_is_v4(&range->base) ? IPV4_MAPPED_BITS : 0;

	range->prefix = (uint8_t)(before + bits);
	return isdigit((unsigned char)slash[1]) && end == text + length &&
	       bits <= IP_ADDRESS_BITS - before;
}

static bool exception_parse(const char *text, size_t length, struct exception *out)
{
	*out = (struct exception){ .is_all = length == 1 && *text == '*' };
	if (out->is_all || !port_cut(text, &length, &out->port))
		return out->is_all;
	out->is_range = range_parse(text, length, &out->range);

	size_t dots = strncmp(text, "*.", strlen("*.")) == 0 ? strlen("*.") : *text == '.';
	return out->is_range ||
	       (dots < length && hostname_parse(text + dots, length - dots, out->name, NULL));
}

/* Steps to the next word, and returns its length. */
static size_t word_next(const char **text, size_t length_before)
{
	*text += length_before;
	*text += strspn(*text, SEPARATORS);
	return strcspn(*text, SEPARATORS);
}

int proxy_exceptions_check(const char *text, struct error *error)
{
	struct exception exception;

	for (size_t length = 0; (length = word_next(&text, length));)
		if (!exception_parse(text, length, &exception))
			return error_set(
				error, -EINVAL,
				"\"%.*s\" is not a name or a range; write it like corp.example,10.0.0.0/8",
				(int)length, text);
	return 0;
}

static bool exception_covers(const struct exception *exception, const char *name,
			     const struct ip_address *address, uint16_t port)
{
	if (exception->port && port && exception->port != port)
		return false;
	if (exception->is_all || exception->is_range)
		return exception->is_all ||
		       (address && ip_range_contains(&exception->range, address));
	for (; name; name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL)
		if (strcmp(name, exception->name) == 0)
			return true;
	return false;
}

bool proxy_exceptions_cover(const struct strv *lists, const char *name,
			    const struct ip_address *address, uint16_t port)
{
	struct exception exception;

	for (size_t i = 0; i < lists->count; i++) {
		const char *text = lists->items[i];

		for (size_t length = 0; (length = word_next(&text, length));)
			if (exception_parse(text, length, &exception) &&
			    exception_covers(&exception, name, address, port))
				return true;
	}
	return false;
}
