/* How a sealed file is known to be the one that was checked, without reading it. A write changes
 * its time, and a copy has another number or birth. Its change time is of no use, since each hard
 * link to it alters that. */
#pragma once

#include <stdint.h>

struct sealed_stamp {
	uint64_t size, ino;
	int64_t born, modified;
};

/* Gives -EINVAL for anything but a regular file. */
int sealed_stamp_read(int folder, const char *name, struct sealed_stamp *stamp);
