#include "base/hash.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum {
	FIRST_BUCKETS = 16,
	ONE_BUCKET_ENTRIES = 4
};

struct key {
	uint64_t mask, factor;
};

static const struct key stable_key = { 0x9e3779b97f4a7c15, 0xd1b54a32d192ed03 };
static struct key secret_key;

/* Runs before main(), and so before any table has an entry. */
__attribute__((constructor)) static void secret_key_choose(void)
{
	if (getrandom(&secret_key, sizeof(secret_key), GRND_INSECURE) != sizeof(secret_key))
		secret_key = stable_key;
	secret_key.factor |= 1;
}

static uint64_t mix_number(const struct key *key, uint64_t number)
{
	__uint128_t product = (__uint128_t)(number ^ key->mask) * key->factor;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t mix_bytes(const struct key *key, const unsigned char *next, size_t size,
			  uint64_t salt)
{
	uint64_t hash = mix_number(key, salt) + size;
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = mix_number(key, hash ^ word);
	}
	for (word = 0; size; size--)
		word = word << CHAR_BIT | *next++;
	return mix_number(key, hash ^ word);
}

uint64_t hash_number(uint64_t number)
{
	return mix_number(&secret_key, number);
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t salt)
{
	return mix_bytes(&secret_key, bytes, size, salt);
}

uint64_t hash_stable_number(uint64_t number)
{
	return mix_number(&stable_key, number);
}

uint64_t hash_stable_bytes(const void *bytes, size_t size, uint64_t salt)
{
	return mix_bytes(&stable_key, bytes, size, salt);
}

static struct hash_link **bucket_of(const struct hash *table, uint64_t hash)
{
	return table->buckets ? &table->buckets[hash & table->mask]
			      : (struct hash_link **)&table->only;
}

static void grow(struct hash *table)
{
	size_t size = table->buckets ? (table->mask + 1) * 2 : FIRST_BUCKETS;
	struct hash_link **buckets = calloc(size, sizeof(struct hash_link *));

	if (!buckets)
		return;
	for (size_t i = 0; i <= table->mask; i++) {
		for (struct hash_link *link = *bucket_of(table, i), *next; link; link = next) {
			next = link->next;
			link->next = buckets[link->hash & (size - 1)];
			buckets[link->hash & (size - 1)] = link;
		}
	}
	free(table->buckets);
	table->buckets = buckets;
	table->only = NULL;
	table->mask = size - 1;
}

void hash_add(struct hash *table, struct hash_link *link, uint64_t hash)
{
	if (table->count > MAX(table->mask, ONE_BUCKET_ENTRIES))
		grow(table);

	struct hash_link **bucket = bucket_of(table, hash);
	link->hash = hash;
	link->next = *bucket;
	*bucket = link;
	table->count++;
}

void hash_remove(struct hash *table, struct hash_link *link)
{
	for (struct hash_link **at = bucket_of(table, link->hash); *at; at = &(*at)->next) {
		if (*at == link) {
			*at = link->next;
			table->count--;
			return;
		}
	}
}

void hash_fini(struct hash *table)
{
	free(table->buckets);
	*table = (struct hash){ 0 };
}

struct hash_link *hash_match(const struct hash *table, const struct hash_link *after, uint64_t hash)
{
	struct hash_link *link = after ? after->next : *bucket_of(table, hash);

	while (link && link->hash != hash)
		link = link->next;
	return link;
}

struct hash_link *hash_next(const struct hash *table, const struct hash_link *after)
{
	if (after && after->next)
		return after->next;
	for (size_t i = after ? (after->hash & table->mask) + 1 : 0; i <= table->mask; i++)
		if (*bucket_of(table, i))
			return *bucket_of(table, i);
	return NULL;
}
