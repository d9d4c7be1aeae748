/* Copies bytes from one descriptor to another on the event loop, until either ends. */
#pragma once

#include "base/loop.h"

struct pump {
	bool running;
	int from, to;
	struct watch watch; /* on whichever of the two it is waiting for */
	size_t sent, size;
	char bytes[PAGE_SIZE];
};

/* Works on copies of the descriptors, whose files it makes non-blocking. */
int pump_start(struct pump *pump, int from, int to);

/* Harmless on a pump that is zeroed or has ended. */
void pump_stop(struct pump *pump);
