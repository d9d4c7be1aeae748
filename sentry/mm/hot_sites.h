/* Patches for programs that make their own calls: static ones, and those in Go or Zig.
 *
 * A site in a program's own text is patched once it has made many calls, which proves that it is
 * code. The patched pages are kept for each file, and replace the plain ones in a process at its
 * next exec or its next call from there. Generated code, and pages that a process has changed or
 * made writable, are left alone. A snapshot has the plain pages. */
#pragma once

#include "mm/batch.h"

/* For each call that the stub has not carried, before it is served. */
SUSPENDS void hot_sites_note_call(struct task *task);

/* For an exec: adds what is known to a batch that has mapped the new program's text, from that
 * offset in its file. */
SUSPENDS void hot_sites_map(struct map_batch *batch, uint64_t text_offset);
