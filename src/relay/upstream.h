/* The name servers that the warden asks for the sandbox. */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "policy/dns.h"

struct oci_config;
struct settings;

struct upstream_request {
	uint64_t id;
	struct dns_question question;
	struct ip_address server; /* the one that the guest addressed */
	bool over_stream; /* the guest asked over TCP */

	/* Called once, from the loop, with a copy of this request. */
	void (*answered)(const struct upstream_request *request, enum dns_status status,
			 const struct buffer *records);
};

/* Notes where the servers are named. */
int upstream_locate(const struct settings *settings, const struct oci_config *config,
		    struct error *error);

/* Reads that, before any guest can change it, and stores the search list. 0 or -ENOMEM. */
int upstream_load(struct strv *search);

/* That file's option, or 0. */
unsigned upstream_ndots(void);

/* Returns 0 if `answered` will be called, or a negative errno. */
int upstream_ask(const struct upstream_request *request);

/* Whether this is the source of one of our own queries. NAT rules may turn one towards a guest's
 * socket, and a guest that answered it would choose what a name opens. */
bool upstream_is_asking(int protocol, const struct ip_endpoint *endpoint);
