#include "control/placement.h"

#include "base/auto.h"
#include "base/io.h"
#include "platform/platform.h"

#include <stdio.h>

/* To cgroup.procs, this pid stands for the writer. */
#define SELF 0

static struct channel_fds first;

static int move(pid_t host_pid, const int *fds, size_t count)
{
	char text[sizeof("-2147483648")];
	int length = snprintf(text, sizeof(text), "%d", host_pid);
	int result = 0;

	for (size_t i = 0; i < count && result == 0; i++)
		result = io_write_all(fds[i], text, length);
	return result;
}

int placement_leave_first(struct channel_fds *passed, size_t count, struct error *error)
{
	if (count > passed->count)
		return -EBADMSG;
	channel_fds_close(&first);
	for (size_t i = count; i < passed->count; i++)
		first.fds[first.count++] = fd_take(&passed->fds[i]);

	int result =
		move(SELF, passed->fds, count) ?: move(platform_zygote_pid(), passed->fds, count);

	return result < 0 ? error_wrap(error, result, "cannot enter it") : 0;
}

int placement_move_guest(pid_t host_pid, const int *fds, size_t count, struct error *error)
{
	int result = count ? move(host_pid, fds, count) : move(host_pid, first.fds, first.count);

	return result < 0 ? error_wrap(error, result, "cannot enter the container's cgroup") : 0;
}
