/*
 * The addresses that this sandbox's own lookups returned, and for which names. A name rule opens
 * nothing else.
 *
 * Programs keep addresses long past their time to live, and services rotate theirs, so a lease
 * does not expire. The table is bounded instead: the lease looked up longest ago makes room.
 */
#pragma once

#include "base/hash.h"
#include "base/ip.h"
#include "base/list.h"

enum {
	LEASES_MAX = 16384,
	/* Bounds the work of one check, where a wildcard gives many names one address. */
	LEASES_PER_ADDRESS = 512,
};

struct lease {
	struct hash_link by_address;
	struct list by_age;
	uint64_t serial; /* higher is newer */
	struct ip_address address;
	char name[];
};

/* All zeroes is an empty table. */
struct lease_table {
	struct hash by_address;
	struct list by_age;
	uint64_t serial;
};

/* Returns 0 or -ENOMEM. */
int lease_add(struct lease_table *table, const char *name, const struct ip_address *address);

/* The lease of `address` that follows `after`, or the first if that is NULL. */
struct lease *lease_next(const struct lease_table *table, const struct ip_address *address,
			 const struct lease *after);

void lease_table_fini(struct lease_table *table);
