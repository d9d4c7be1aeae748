/* eventfd(2): a counter that can be waited for. */
#pragma once

#include "vfs/file.h"

/* `flags` are EFD_NONBLOCK and EFD_SEMAPHORE. Returns NULL when memory is short. */
struct file *eventfd_new(uint64_t count, unsigned flags);

bool file_is_eventfd(const struct file *file);
