/* What a resolv.conf says, as far as lookups upstream need it. See resolv.conf(5). */
#pragma once

#include "base/strv.h"
#include "policy/network.h"

enum {
	NAMESERVERS_MAX = 3,
	SEARCH_DOMAINS_MAX = 32,
};

struct resolv_conf {
	struct nameserver servers[NAMESERVERS_MAX];
	size_t server_count;
	struct strv search; /* normalized */
	unsigned timeout; /* seconds to wait for one server */
	unsigned attempts; /* rounds of all the servers */
	unsigned ndots; /* a name with fewer is tried under the search domains first */
	bool over_stream; /* use-vc */
};

#define RESOLV_CONF_DEFAULTS                \
	{                                   \
		.timeout = 5, .attempts = 2 \
	}

/* Applies `text`, which it cuts up, on top of `conf`. As in the C library, a line that makes no
 * sense is passed over. Returns 0 or -ENOMEM. */
int resolv_conf_parse(struct resolv_conf *conf, char *text);
