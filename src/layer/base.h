/* The host folders below the overlays, where they are still at hand. A store is whole without
 * them. They only make the list of its changes finer. */
#pragma once

#include "base/buffer.h"

struct base {
	const char *place, *within;
	int fd;
	bool is_image; /* it has notes: see store/note.h */
};

struct bases {
	struct base *items;
	size_t count;
};

/* Opens those that it can of a list from launch/bases.h, and points into it. */
int bases_open(struct bases *bases, struct reader list);
void bases_close_auto(struct bases *bases);

/* Borrows the descriptor of the base for this folder of an overlay, or gives -1. */
int bases_find(const struct bases *bases, const char *place, const char *within);

bool bases_is_image(const struct bases *bases, const char *place);
