/* What a store's map is made of. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/macro.h"

#define ITEM_KEY_MAX (8 * KIB)
#define ITEM_VALUE_MAX MIB

struct bytes {
	const void *data; /* may be unaligned */
	size_t size;
};

/* A value is never empty: in the journal, an empty one is a deletion. */
struct item {
	struct bytes key, value;
};

static inline int bytes_compare(struct bytes a, struct bytes b)
{
	int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;

	return order ?: (a.size > b.size) - (a.size < b.size);
}

static inline bool bytes_begin_with(struct bytes whole, struct bytes prefix)
{
	return whole.size >= prefix.size &&
	       bytes_compare((struct bytes){ whole.data, prefix.size }, prefix) == 0;
}
