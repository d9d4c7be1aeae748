/* The SIOCGIF* requests, which any socket answers. Interfaces cannot be changed. */
#pragma once

#include "kernel/task.h"

/* -ENOTTY for a request that is not about interfaces. */
long interface_ioctl(struct task *task, unsigned request, uaddr_t argument);
