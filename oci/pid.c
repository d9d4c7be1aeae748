#include "oci/pid.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/auto.h"
#include "base/hostfile.h"
#include "base/macro.h"

/* In /proc/PID/stat, the start time follows this many spaces after the command's name. */
#define START_TIME_FIELD 20

static uint64_t start_time_read(pid_t pid)
{
	char path[sizeof("/proc/-2147483648/stat")];
	AUTO(free) char *text = NULL;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	if (hostfile_read(path, PAGE_SIZE, &text, NULL) < 0)
		return 0;

	const char *field = strrchr(text, ')');

	for (int i = 0; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, DECIMAL) : 0;
}

struct oci_pid oci_pid_of(pid_t pid)
{
	return (struct oci_pid){ pid, pid > 0 ? start_time_read(pid) : 0 };
}

int oci_pid_open(const struct oci_pid *process)
{
	if (process->pid <= 0)
		return -ESRCH;

	AUTO(close) int fd = (int)syscall(SYS_pidfd_open, process->pid, 0);
	struct pollfd exited = { .fd = fd, .events = POLLIN };

	/* The pid may have gone to a thread by now, which gives EINVAL or ENOENT. */
	if (fd < 0)
		return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
	if (start_time_read(process->pid) != process->start_time || poll(&exited, 1, 0) > 0)
		return -ESRCH;
	return fd_take(&fd);
}

bool oci_pid_lives(const struct oci_pid *process)
{
	AUTO(close) int fd = oci_pid_open(process);

	return fd != -ESRCH;
}

bool oci_pid_wait(const struct oci_pid *process, int timeout_ms)
{
	AUTO(close) int fd = oci_pid_open(process);
	struct pollfd exited = { .fd = fd, .events = POLLIN };

	return fd < 0 ? fd == -ESRCH : TEMP_FAILURE_RETRY(poll(&exited, 1, timeout_ms)) > 0;
}

int oci_pid_signal(const struct oci_pid *process, int signal)
{
	AUTO(close) int fd = oci_pid_open(process);

	if (fd < 0)
		return fd;
	return syscall(SYS_pidfd_send_signal, fd, signal, NULL, 0) < 0 ? -errno : 0;
}
