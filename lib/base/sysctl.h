/* The host's kernel settings. */
#pragma once

/* The number in /proc/sys/NAME, or `absent` if this kernel has no such setting. */
long sysctl_number(const char *name, long absent);
