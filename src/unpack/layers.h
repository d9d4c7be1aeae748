/* Laying an image's layers, one over the other, into the working directory. */
#pragma once

#include "unpack/contents.h"

/* Verifies each, and sends reports on standard output. -EFBIG once `limit` is passed. */
int layers_lay(const struct contents *contents, uint64_t limit, struct error *error);
