/* From a producer's record to the members of a JSON object. This is where the writer reads what
 * the sentry sent, and it trusts none of it. */
#pragma once

#include "base/buffer.h"
#include "protocol/audit_record.h"

/* The record's type as the log spells it, or NULL. */
const char *render_type(enum audit_type type);

/* Appends `,"key":value` for each field in `size` bytes of record, which hold at least its header.
 * Returns 0, or -EBADMSG, having appended part, if the result would not be valid JSON or would
 * restate one of the writer's own members. */
int render_fields(struct buffer *out, const struct audit_record *record, size_t size);
