#include "layer/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"

static int64_t ns_of(struct statx_timestamp time)
{
	return ns_from_timespec((struct timespec){ time.tv_sec, time.tv_nsec });
}

int sealed_stamp_read(int folder, const char *name, struct sealed_stamp *stamp)
{
	struct statx found;

	if (statx(folder, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &found) < 0)
		return -errno;
	*stamp = (struct sealed_stamp){ found.stx_size, found.stx_ino,
					found.stx_mask & STATX_BTIME ? ns_of(found.stx_btime) : 0,
					ns_of(found.stx_mtime) };
	return S_ISREG(found.stx_mode) ? 0 : -EINVAL;
}
