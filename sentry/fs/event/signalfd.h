/* signalfd(2): pending signals as something to read. */
#pragma once

#include "vfs/file.h"

/* `flags` may hold SFD_NONBLOCK. Returns NULL when memory is short. */
struct file *signalfd_new(uint64_t mask, unsigned flags);

/* -EINVAL if the file is not a signalfd. */
int signalfd_set_mask(struct file *file, uint64_t mask);
