/* Values as a URL's query and the API's JSON spell them. Times are nanoseconds since the epoch. */
#pragma once

#include "base/json_writer.h"

#include <stddef.h>

/* RFC 3339. It writes whole milliseconds, in UTC. */
void timestamp_put(struct json_writer *writer, const char *key, int64_t time);
bool timestamp_parse(const char *text, int64_t *time);

/* Digits only. */
bool number_parse(const char *text, uint64_t maximum, uint64_t *number);

/* The `metadata` of a query, which is a query itself with each key and value escaped once more.
 * Appends keys and values by turns. Returns 0, -EINVAL or -ENOMEM. */
int pairs_parse(const char *text, struct strv *pairs);

/* Finds the port and the id in a Host of the form PORT-ID.DOMAIN. `id` gets `size` - 1 letters and
 * digits, in lower case, and a terminator. */
bool port_host_parse(const char *host, uint16_t *port, char *id, size_t size);
