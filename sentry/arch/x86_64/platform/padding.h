/* The no-ops that align a C library's functions and labels, as room for patches. */
#pragma once

#include "base/macro.h"

/* The size of the no-ops that lead from a return or a jump, which ends at `at`, to the next
 * multiple of `alignment`; or 0 if that is not what is there. */
size_t padding_at(const unsigned char *text, size_t size, size_t at, size_t alignment);

/* For what padding_at() has found, which other instructions can look like: whether what comes
 * before it leaves no doubt that nothing runs on into it. */
bool padding_is_never_run(const unsigned char *text, size_t at);
