/* The values of --proxy and --no-proxy. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/strv.h"
#include "policy/address.h"
#include "policy/hostname.h"

enum {
	PROXY_LOGIN_SIZE = 2048
};

struct proxy {
	char host[HOSTNAME_SIZE]; /* a normalized name, or an address without brackets */
	uint16_t port;
	char login[PROXY_LOGIN_SIZE]; /* USER:PASSWORD with its escapes undone, or "" */
};

/* [http://][USER:PASSWORD@]HOST[:PORT][/]. No error repeats the password. */
int proxy_parse(const char *text, struct proxy *out, struct error *error);

/* The text with its login blotted out, for the caller to free; or NULL. */
char *proxy_without_login(const char *text);

/* Appends the Proxy-Authorization field and its line end, if there is a login. */
void proxy_add_authorization(const struct proxy *proxy, struct buffer *head);

/* Exceptions are written as in NO_PROXY, with commas between them: a name, which covers those below
 * it; an address or a range; either with a port; or "*". */
int proxy_exceptions_check(const char *text, struct error *error);

/* Either of `name` and `address` may be NULL. A `port` of 0 stands for any. */
bool proxy_exceptions_cover(const struct strv *lists, const char *name,
			    const struct ip_address *address, uint16_t port);
