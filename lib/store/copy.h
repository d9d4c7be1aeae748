/* Copying a file's data on the host. */
#pragma once

#include "base/macro.h"

#define COPY_BUFFER_SIZE (128 * KIB)

/* Makes the empty file `to` hold `size` bytes of `from`, from `offset` on; fewer, if that ends
 * sooner. Holes stay holes, and blocks are shared where the file system can. It allocates nothing,
 * and may move the offset of `from`. */
int copy_data(int from, int64_t offset, int64_t size, int to, char buffer[COPY_BUFFER_SIZE]);
