/* A container's statistics, read from its cgroup. */
#pragma once

#include "base/buffer.h"
#include "oci/cgroup.h"

/* Appends the packed message, and returns the name of its type. What the host does not count is 0.
 */
const char *metrics_pack(const struct cgroup *cgroup, struct buffer *out);
