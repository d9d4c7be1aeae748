/* The names of flags and commands, for audit records. A row of the table names a set of them. */
#pragma once

#include "base/buffer.h"

struct name_set;

/* NULL if there is no such set. */
const struct name_set *name_set_find(const char *name);

/* Appends the names that apply to `value`, joined by |, and then any other bits in hex. */
void name_set_spell(const struct name_set *set, uint64_t value, struct buffer *out);

/* The name of a value in a set of alternatives, or NULL. */
const char *name_set_choose(const struct name_set *set, uint32_t value);
