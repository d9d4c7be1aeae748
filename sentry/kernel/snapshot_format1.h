/* The migration from snapshot format 1.
 *
 * That format has no header, tags or sizes: it is the same fields in the same order, with none of
 * the additions. So all that a loader needs is the size that each field had. */
#pragma once

#include <stddef.h>

size_t format1_field_size(const char *name, size_t size_today);
