/* What a client asks of a sandbox's network, in E2B's terms. terms.h says what it gets. */
#pragma once

#include "base/json.h"
#include "base/json_writer.h"

#define NETWORK_ENTRIES_MAX 1024 /* in each list */
#define NETWORK_HEADERS_MAX 64

enum {
	HEADER_HOST,
	HEADER_NAME,
	HEADER_VALUE,
	HEADER_PARTS
};

/* All zeroes asks for nothing. */
struct network {
	struct strv allow_out, deny_out;
	struct strv
		headers; /* to set on the way out: HEADER_PARTS entries for each, host by host */
	enum {
		INTERNET_UNSAID,
		INTERNET_WANTED,
		INTERNET_UNWANTED
	} internet;
};

/* Fills a zeroed network from the API's object, and from the flag that may stand beside that. A
 * failure is recorded in their document. */
void network_read(struct network *network, const struct json *object, const struct json *internet);

/* Write the members of that object, and the flag. */
void network_write(const struct network *network, struct json_writer *writer);
void network_write_internet(const struct network *network, struct json_writer *writer,
			    const char *key);

/* An entry of `deny_out`. Unlike a rule, it may name any address. */
struct ip_range;
bool range_parse(const char *text, struct ip_range *range);

int network_copy(struct network *copy, const struct network *network);
void network_fini(struct network *network);

static inline void network_fini_auto(struct network *network)
{
	network_fini(network);
}
