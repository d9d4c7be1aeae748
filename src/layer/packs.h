/* The packs that a store's files are in. */
#pragma once

#include "base/hash.h"
#include "layer/source.h"

struct pack {
	struct hash_link link;
	uint64_t number;
	uint64_t live; /* the bytes of the files that are still in it */
	bool is_whole; /* it holds one file */
	bool is_new, is_suspect, is_emptied; /* see seal.c */
};

/* All zeroes is none. */
struct packs {
	struct hash by_number;
};

struct pack *packs_find(const struct packs *packs, uint64_t number);

/* Finds it or adds it; NULL if there is no memory. */
struct pack *packs_get(struct packs *packs, uint64_t number);

/* Returns an array for the caller to free, ended by NULL; or NULL. */
struct pack **packs_sort(const struct packs *packs, int (*compare)(const void *, const void *));

void packs_fini_auto(struct packs *packs);

/* Reads a whole store, and fails with the cause if any of it is not as it was written. */
int packs_verify(struct source *source, struct error *error);

/* Deletes the files of the sealed folder that neither its table nor the store needs. */
int packs_sweep(struct source *source, struct error *error);
