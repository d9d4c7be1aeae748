/* An intrusive hash table that grows with its contents. All zeroes is an empty table. Adding
 * cannot fail: short of memory, chains grow instead. Callers compare their own keys. */
#pragma once

#include "base/macro.h"

struct hash_link {
	struct hash_link *next;
	uint64_t hash;
};

struct hash {
	struct hash_link **buckets; /* NULL while `only` is the one bucket */
	struct hash_link *only;
	size_t mask;
	size_t count;
};

/* For tables. Each run of a program keys them at random, so that a guest cannot aim for one chain:
 * never save a result, or rely on the order of a table. */
uint64_t hash_number(uint64_t number);
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t salt);

/* For names that must outlast the process, such as inode numbers across a snapshot. */
uint64_t hash_stable_number(uint64_t number);
uint64_t hash_stable_bytes(const void *bytes, size_t size, uint64_t salt);

void hash_add(struct hash *table, struct hash_link *link, uint64_t hash);
/* Harmless if `link` is not in the table. */
void hash_remove(struct hash *table, struct hash_link *link);
/* Frees the buckets, not the entries, and leaves an empty table. */
void hash_fini(struct hash *table);

/* The entry with this hash that follows `after`, or the first if that is NULL. */
struct hash_link *hash_match(const struct hash *table, const struct hash_link *after,
			     uint64_t hash);
/* Likewise, over all entries. */
struct hash_link *hash_next(const struct hash *table, const struct hash_link *after);

static inline void *hash_object(const struct hash_link *link, size_t offset)
{
	return link ? (char *)link - offset : NULL;
}

/* Declares `item` and visits each entry whose hash is `value`, which is evaluated once. */
#define hash_for_each_match(type, item, table, member, value)                                    \
	for (typeof(type) *(item) =                                                              \
		     hash_object(hash_match(table, NULL, value), offsetof(type, member));        \
	     item; (item) = hash_object(hash_match(table, &(item)->member, (item)->member.hash), \
					offsetof(type, member)))

/* Visits every entry. The body may remove or free `item`, but must not add. */
#define hash_for_each(type, item, table, member)                                                 \
	for (typeof(type) *(item) = hash_object(hash_next(table, NULL), offsetof(type, member)), \
			  *item##_next;                                                          \
	     (item) && (item##_next = hash_object(hash_next(table, &(item)->member),             \
						  offsetof(type, member)),                       \
		       true);                                                                    \
	     (item) = item##_next)
