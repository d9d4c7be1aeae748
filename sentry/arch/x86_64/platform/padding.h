/* The no-ops that align a C library's functions and labels, as room for patches. */
#pragma once

#include "base/macro.h"

/* The size of the no-ops that lead from a return or a jump, which ends at `at`, to the next
 * multiple of `alignment`; or 0 if that is not what is there. */
size_t padding_at(const unsigned char *text, size_t size, size_t at, size_t alignment);
