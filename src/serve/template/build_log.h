/* A build's log, which its client reads by the number of an entry. It takes no lock. */
#pragma once

#include "base/buffer.h"
#include "base/json_writer.h"

/* All zeroes is an empty one. */
struct build_log {
	struct buffer entries; /* each a time and a string, packed */
	uint64_t first; /* the number of the oldest that is kept */
};

/* Past its limit, it forgets the older half. */
void build_log_add(struct build_log *log, const char *line);

/* Writes a list of some entries, from number `offset` on. It is empty only if there are no more. */
void build_log_write(const struct build_log *log, uint64_t offset, struct json_writer *writer,
		     const char *key);

void build_log_fini(struct build_log *log);
