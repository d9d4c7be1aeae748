#include "snapshot/timens.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>

#define OFFSETS_PATH "/proc/self/timens_offsets"

/* The file counts from the host's own clock, which need not be the one that this process sees. */
static void add_offset(struct buffer *lines, const char *present, const char *clock, int64_t behind)
{
	const char *line = strstr(present, clock);
	long long seconds = line ? strtoll(line + strlen(clock), NULL, DECIMAL) : 0;

	/* One second for each of the two fractions that are dropped. */
	if (behind > 0)
		buffer_printf(lines, "%s %lld 0\n", clock, seconds + behind / NS_PER_SECOND + 2);
}

static int enter_with(const struct buffer *offsets)
{
	if (unshare(CLONE_NEWTIME) < 0)
		return -errno;

	int result =
		offsets->failed ? -ENOMEM : io_write_file(AT_FDCWD, OFFSETS_PATH, offsets->data);
	if (result < 0)
		return result;

	AUTO(close) int namespace = open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC);
	return namespace < 0 || setns(namespace, CLONE_NEWTIME) < 0 ? -errno : 0;
}

int timens_catch_up(const struct clocks_spec *least, struct error *error)
{
	int64_t monotonic = MAX(least->monotonic, 0) - clock_read(CLOCK_MONOTONIC);
	int64_t boottime = MAX(least->boottime, 0) - clock_read(CLOCK_BOOTTIME);
	AUTO(buffer_fini) struct buffer present = { 0 };
	AUTO(buffer_fini) struct buffer wanted = { 0 };

	if (monotonic <= 0 && boottime <= 0)
		return 0;

	int result = io_read_file(AT_FDCWD, OFFSETS_PATH, &present);

	if (result == 0) {
		add_offset(&wanted, present.data ?: "", "monotonic", monotonic);
		add_offset(&wanted, present.data ?: "", "boottime", boottime);
		result = enter_with(&wanted);
	}
	if (result == 0)
		return 0;
	error_wrap(error, result,
		   "the snapshot's clock is ahead of the host's, and needs a time namespace");
	error->kind = ERROR_CANNOT_RESUME;
	return result;
}
