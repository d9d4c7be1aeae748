/* The text of /proc/cpuinfo. */
#pragma once

#include "base/buffer.h"
#include "kernel/cpu_mask.h"

void cpuinfo_print(const struct cpu_mask *cpus, struct buffer *out);
