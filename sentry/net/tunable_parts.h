/* The settings under /proc/sys/net that are more than a few numbers. */
#pragma once

#include "net/proc.h"

extern const struct synth_entry reserved_ports_entries[], ipv6_conf_entries[];
