/* Sealing: writing a store's files in the form that snapshots share. */
#pragma once

#include "layer/source.h"

/* Writes new packs and STORE_TABLE_DRAFT in the sealed folder, and syncs them. No guest may run
 * meanwhile. Appends the number of each pack that the table uses, in 64 bits. What a failure leaves
 * behind is for packs_sweep(). */
int seal_write(struct source *source, struct buffer *numbers, struct error *error);
