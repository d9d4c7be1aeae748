/* Diverts the call sites of a C library to the stub. */
#pragma once

#include "base/macro.h"

/* Whether this sandbox's guests can use patched code. */
bool patch_is_wanted(void);

/* Patches, in place, a copy of an executable segment whose first `size` bytes are code, and whose
 * bytes up to `capacity` are free. Returns how many sites it diverted. */
size_t patch_text(unsigned char *text, size_t size, size_t capacity);
