/* A cgroup's statistics, in the shape of runc's `events`. */
#pragma once

#include "base/json_writer.h"
#include "oci/cgroup.h"

/* Writes the members "cpu", "memory" and "pids". A figure that the kernel lacks is left out. */
void cgroup_stats_write(const struct cgroup *cgroup, struct json_writer *writer);
