/* The check of one HTTP request against the rules. Like the egress check, it does no I/O. */
#pragma once

#include "policy/egress.h"
#include "policy/http.h"

enum {
	INQUIRY_METHOD_SIZE = 24
};

/* What a request has that would keep it from being judged. */
enum inquiry_doubt {
	INQUIRY_CLEAR,
	INQUIRY_MALFORMED, /* these three stop it even where no request rule applies */
	INQUIRY_TUNNEL,
	INQUIRY_OTHER_HOST,
	INQUIRY_OTHER_PORT,
	INQUIRY_REROUTED,
	INQUIRY_ODD_OVERRIDE,
	INQUIRY_DOUBT_COUNT,
};

/* An inquiry is all that is judged or recorded of a request. It is a plain value. */
struct inquiry {
	char method[INQUIRY_METHOD_SIZE];
	uint32_t methods; /* that one, and any that a header or the query would put in its place */
	uint32_t doubt;
	char host[HOSTNAME_SIZE]; /* normalized, or an address */
	char path[URLPATH_SIZE]; /* as it was spelled; cut short if it fills this */
};

/* Reads a parsed head. If `host` is not empty, the request must name no other; and otherwise it
 * must name one. Returns the target without any scheme and authority. */
struct http_text inquiry_read(const struct http_head *head, const char *host, uint16_t port,
			      struct inquiry *out);

/* Whether a field could change where a request goes, what it does or where it ends. */
bool inquiry_field_steers(struct http_text name);

struct inquiry_verdict {
	struct verdict verdict;
	const char *fault; /* why no rule could be tried, or NULL */
};

/* Give `peer` a name only to ask what would happen if that led to its address, if any. */
struct inquiry_verdict inquiry_check(const struct egress_scope *scope,
				     const struct egress_view *view,
				     const struct egress_target *peer,
				     const struct inquiry *inquiry);

/* The verdict on an inquiry that has a doubt, where that is not put up with. */
struct inquiry_verdict inquiry_refuse_doubt(const struct inquiry *inquiry);

/* Makes a narrow request rule that permits it. Returns false if none can. */
bool inquiry_suggest(const struct zone_host *host, const struct ip_address *address, uint16_t port,
		     const struct inquiry *inquiry, struct rule *out);
