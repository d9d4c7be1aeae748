/* The network's part of /proc and /sys. */
#pragma once

#include "vfs/synth.h"

/* The children of /proc/net and of /proc/sys/net. */
extern const struct synth_entry net_proc_entries[];
extern const struct synth_entry net_sysctl_entries[];

/* The directory /sys/class/net. */
extern const struct synth_entry net_sysfs_class;
