/* The mount options that stand for flags of mount(2). libmount has the same list, and a unit test
 * compares the two; but to load it, and the three libraries it needs, would slow every start. */
#pragma once

#include <stdbool.h>

struct mount_flag {
	const char *name;
	unsigned long bits; /* MS_* */
	bool clears;
};

/* Ends with a row that has no name. */
extern const struct mount_flag mount_flags[];

/* Returns NULL if `name` is none of them. */
const struct mount_flag *mount_flag_find(const char *name);
