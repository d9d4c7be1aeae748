/* The processes of a run, as a tree: who started what, and when. */
#pragma once

#include "audit/entry.h"
#include "base/hash.h"
#include "base/list.h"

enum {
	LINEAGE_MAX = 10000
};

struct lineage_node {
	struct hash_link by_pid; /* until it exits, after which its pid may be used again */
	struct list link, sibling, children;
	struct lineage_node *parent;
	uint64_t container; /* a hash of the name */
	int64_t pid;
	int64_t first_time, last_time;
	char *command; /* visible text; may be NULL */
	bool ran_program; /* else `command` is only the name that it inherited */
	bool exited;
	int64_t status;
	uint64_t refusals;
};

struct lineage {
	struct hash by_pid;
	struct list nodes;
	size_t count;
	bool overflowed;
};

void lineage_init(struct lineage *lineage);
void lineage_fini(struct lineage *lineage);
void lineage_add(struct lineage *lineage, const struct entry *entry);

/* Walks the tree, parents first: NULL gives the first node. Keeps *depth up to date. */
const struct lineage_node *lineage_next(const struct lineage *lineage,
					const struct lineage_node *node, size_t *depth);
