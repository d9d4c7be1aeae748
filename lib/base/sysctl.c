#include "base/sysctl.h"

#include "base/auto.h"
#include "base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

long sysctl_number(const char *name, long absent)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/sys/%s", name);
	if (io_read_file(AT_FDCWD, path, &text) < 0 || !text.size)
		return absent;
	return strtol(text.data, NULL, DECIMAL);
}
