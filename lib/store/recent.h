/* The items that a store's journal has changed, in memory and in order. All zeroes is none. */
#pragma once

#include "store/item.h"

/* It is a skip list, in which each level has a quarter of the items of the one below. */
#define RECENT_LEVELS 12

struct recent_item {
	uint32_t value_size;
	uint16_t key_size;
	uint8_t levels;
	struct recent_item *next[]; /* the key and the value follow */
};

struct recent {
	struct recent_item *first[RECENT_LEVELS];
	size_t bytes;
};

/* Making an item can fail, and adding it cannot. It replaces any of the same key. Until it is
 * added, the caller may use next[0], and frees it with free(). */
struct recent_item *recent_item_new(struct item item);
void recent_add(struct recent *recent, struct recent_item *added);

/* The first whose key is not before `key`, or NULL. */
const struct recent_item *recent_seek(const struct recent *recent, struct bytes key);

struct item recent_item_read(const struct recent_item *item);

void recent_fini(struct recent *recent);
