/* Records in words, for people. All that these append is visible text (visible.h). */
#pragma once

#include "audit/entry.h"

/* The whole record on one line, in the manner of strace. */
void describe_entry(struct buffer *out, const struct entry *entry);

/* The command line of an exec record, quoted as a shell would need it. */
void describe_command(struct buffer *out, const struct entry *entry);

/* What a call, a lookup or a connection was aimed at. */
void describe_target(struct buffer *out, const struct entry *entry);

/* The peer of a flow record: ADDRESS:PORT. */
void describe_peer(struct buffer *out, const struct entry *entry);

/* 512 B, 1.5 KiB; and 250 ms, 3.20 s. */
void describe_size(struct buffer *out, uint64_t bytes);
void describe_duration(struct buffer *out, int64_t nanoseconds);
