/* Finds the system calls in a C library's code. */
#pragma once

#include "base/macro.h"

enum {
	SITE_PRELUDE_MAX = 17
};

/* The prelude is whole instructions that end at the syscall instruction, and that do the same
 * wherever they are copied. The first is five bytes long, or it is the only one and two. */
struct site {
	size_t call; /* the offset of the syscall instruction */
	size_t prelude; /* in bytes */
	bool is_known; /* to make a call that the stub carries, whatever its arguments */
	int rank;
};

/* Gives up to `capacity` sites that are worth diverting, the commonest calls first. */
size_t sites_find(const unsigned char *text, size_t size, struct site *sites, size_t capacity);
