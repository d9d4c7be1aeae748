/* Finds the system calls in a C library's code, and describes one that has been seen in any. */
#pragma once

#include "base/macro.h"

enum {
	SITE_PRELUDE_MAX = 32,
	SITE_REACH = 160, /* how far on either side of a call the patcher looks */
};

/* The prelude is whole instructions that end at the syscall instruction, and that do the same
 * wherever they are copied. The first is at least five bytes long, or it is the only one. */
struct site {
	size_t call; /* the offset of the syscall instruction */
	size_t prelude; /* in bytes */
	bool is_known; /* to make a call that the stub carries, whatever its arguments */
	int rank;
};

/* Gives up to `capacity` sites that are worth diverting, the commonest calls first. */
size_t sites_find(const unsigned char *text, size_t size, struct site *sites, size_t capacity);

/* For a syscall instruction that has made call `number`. Returns whether it can be diverted. */
bool site_at(const unsigned char *text, size_t size, size_t call, int number, struct site *site);
