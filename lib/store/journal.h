/* A store's journal, for store.c. */
#pragma once

#include "store/store.h"

/* Reads it from the table's position into `recent`, and sets `end` and `damaged`. */
int journal_replay(struct store *store);
