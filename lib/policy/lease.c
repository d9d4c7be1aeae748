#include "policy/lease.h"

#include <errno.h>
#include <stdlib.h>

static uint64_t address_hash(const struct ip_address *address)
{
	return hash_bytes(address, sizeof(*address), 0);
}

struct lease *lease_next(const struct lease_table *table, const struct ip_address *address,
			 const struct lease *after)
{
	const struct hash_link *link = after ? &after->by_address : NULL;
	uint64_t hash = link ? link->hash : address_hash(address);

	while ((link = hash_match(&table->by_address, link, hash))) {
		struct lease *lease = container_of(link, struct lease, by_address);

		if (ip_equal(&lease->address, address))
			return lease;
	}
	return NULL;
}

static void lease_free(struct lease_table *table, struct lease *lease)
{
	hash_remove(&table->by_address, &lease->by_address);
	list_remove(&lease->by_age);
	free(lease);
}

/* The lease that a new one for `name` pushes out, if any. */
static struct lease *lease_displaced(struct lease_table *table, const char *name,
				     const struct ip_address *address)
{
	struct lease *oldest = NULL;
	size_t count = 0;

	for (struct lease *lease = NULL; (lease = lease_next(table, address, lease)); count++) {
		if (strcmp(lease->name, name) == 0)
			return lease;
		if (!oldest || lease->serial < oldest->serial)
			oldest = lease;
	}
	if (count >= LEASES_PER_ADDRESS)
		return oldest;
	if (table->by_address.count >= LEASES_MAX)
		return list_first(&table->by_age, struct lease, by_age);
	return NULL;
}

int lease_add(struct lease_table *table, const char *name, const struct ip_address *address)
{
	size_t size = strlen(name) + 1;
	struct lease *lease = calloc(1, sizeof(*lease) + size);

	if (!lease)
		return -ENOMEM;
	if (!table->serial)
		list_init(&table->by_age);
	lease->serial = ++table->serial;
	lease->address = *address;
	memcpy(lease->name, name, size);

	struct lease *displaced = lease_displaced(table, name, address);
	if (displaced)
		lease_free(table, displaced);
	hash_add(&table->by_address, &lease->by_address, address_hash(address));
	list_append(&table->by_age, &lease->by_age);
	return 0;
}

void lease_table_fini(struct lease_table *table)
{
	hash_for_each(struct lease, lease, &table->by_address, by_address)
		free(lease);
	hash_fini(&table->by_address);
	*table = (struct lease_table){ 0 };
}
