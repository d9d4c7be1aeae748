/* A container's calls in a snapshot: their results, their streams and output, and their runs. */
#pragma once

#include "control/member.h"

struct guest_call;
struct snapshot;

/* For struct checkpoint_extra, with the member as its context. */
void calls_snapshot(struct snapshot *snapshot, void *context);

/* Gives `number` to the first loaded call that has none, sets it going, and stores it; or stores
 * NULL if none is left. Its exit is not reported before the caller has suspended. */
int calls_recover(struct member *member, uint32_t number, struct guest_call **recovered);
