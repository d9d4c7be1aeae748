#include "store/recent.h"

#include <stdlib.h>

#include "base/hash.h"

#define LEVEL_BITS 2

static size_t size_of(unsigned levels, struct item item)
{
	return sizeof(struct recent_item) + levels * sizeof(struct recent_item *) + item.key.size +
	       item.value.size;
}

struct item recent_item_read(const struct recent_item *item)
{
	const char *key = (const char *)&item->next[item->levels];

	return (struct item){ { key, item->key_size }, { key + item->key_size, item->value_size } };
}

/* The hash is keyed at random, so no guest can choose names that make the list flat. */
struct recent_item *recent_item_new(struct item item)
{
	uint64_t chance = hash_bytes(item.key.data, item.key.size, 0);
	unsigned levels =
		1 + __builtin_ctzll(chance | 1ULL << (RECENT_LEVELS - 1) * LEVEL_BITS) / LEVEL_BITS;
	struct recent_item *made = malloc(size_of(levels, item));

	if (!made)
		return NULL;
	*made = (struct recent_item){ item.value.size, item.key.size, levels };
	made->next[0] = NULL;

	char *value = mempcpy(&made->next[levels], item.key.data, item.key.size);
	memcpy(value, item.value.data, item.value.size);
	return made;
}

static bool is_before(const struct recent_item *item, struct bytes key)
{
	return item && bytes_compare(recent_item_read(item).key, key) < 0;
}

const struct recent_item *recent_seek(const struct recent *recent, struct bytes key)
{
	struct recent_item *const *links = recent->first;

	for (int level = RECENT_LEVELS - 1; level >= 0; level--)
		while (is_before(links[level], key))
			links = links[level]->next;
	return links[0];
}

/* An item of the same key has as many levels, since they follow from the key. */
void recent_add(struct recent *recent, struct recent_item *added)
{
	struct item item = recent_item_read(added);
	struct recent_item **links = recent->first;
	struct recent_item *replaced = NULL;

	for (int level = RECENT_LEVELS - 1; level >= 0; level--) {
		while (is_before(links[level], item.key))
			links = links[level]->next;
		if (level >= added->levels)
			continue;

		struct recent_item *after = links[level];
		if (after && bytes_compare(recent_item_read(after).key, item.key) == 0) {
			replaced = after;
			after = after->next[level];
		}
		added->next[level] = after;
		links[level] = added;
	}
	recent->bytes += size_of(added->levels, item);
	if (replaced)
		recent->bytes -= size_of(replaced->levels, recent_item_read(replaced));
	free(replaced);
}

void recent_fini(struct recent *recent)
{
	for (struct recent_item *item = recent->first[0], *next; item; item = next) {
		next = item->next[0];
		free(item);
	}
	*recent = (struct recent){ 0 };
}
