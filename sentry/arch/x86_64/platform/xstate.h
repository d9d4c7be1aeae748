/* The layout of the floating-point and vector registers, as thread_get_xstate() gives them.
 *
 * The first 512 bytes are those of FXSAVE: x87 and SSE. A processor with XSAVE adds a header, and
 * then a component for each further feature, where CPUID says. One without it has no more. */
#pragma once

#include "platform/thread.h"

#define XSTATE_X87_SSE 0x3ULL
#define XSTATE_TILE_DATA (1ULL << 18) /* AMX */

enum {
	FXSAVE_SIZE = 512,
	XSAVE_HEADER_SIZE = 64,
};

struct xstate_component {
	uint32_t offset, size;
};

/* Learns the layout from a tracee that is in a stop, before any other use of it. Returns 0 or a
 * negative errno. */
int xstate_probe(pid_t stopped);

static inline bool xstate_has_xsave(void)
{
	return thread_xstate_size() > FXSAVE_SIZE;
}

/* The features whose registers a guest can use; 0 without XSAVE. Linux gives the tile data only to
 * a process that has asked for it, and no guest's host process does. */
uint64_t xstate_guest_features(void);

/* How much of an image holds those features. A signal frame has this much, as on Linux. */
size_t xstate_guest_size(void);

/* The same for any processor: `locate` finds the component of one feature. */
size_t xstate_size_of(uint64_t features, struct xstate_component (*locate)(unsigned feature));
