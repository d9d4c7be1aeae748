#pragma once

#include "kernel/snapshot.h"

/* Saves what running programs have learned of the host and rely on: the processor's features, the
 * layout of its registers, and the vDSO. Loading fails, naming the cause, where one differs. */
void fingerprint_visit(struct snapshot *snapshot);
