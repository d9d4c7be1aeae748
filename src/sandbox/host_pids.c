#include "sandbox/host_pids.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "base/hostfile.h"

struct host_process {
	pid_t pid, parent, inner;
};

/* Returns the last number on the line of /proc/PID/status that begins with `label`, or 0. */
static pid_t status_field(const char *status, const char *label)
{
	const char *line = strstr(status, label);
	const char *last = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;

	return last ? (pid_t)strtol(last, NULL, DECIMAL) : 0;
}

static void process_note(pid_t pid, struct buffer *all)
{
	char path[sizeof("/proc/-2147483648/status")];
	AUTO(free) char *status = NULL;

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	if (pid <= 0 || hostfile_read(path, MIB, &status, NULL) < 0)
		return;

	struct host_process process = { pid, status_field(status, "\nPPid:"),
					status_field(status, "\nNSpid:") };

	buffer_add(all, &process, sizeof(process));
}

void host_pids_gather(pid_t warden, struct buffer *guests)
{
	AUTO(buffer_fini) struct buffer all = { 0 };
	DIR *proc = opendir("/proc");
	struct host_process process;
	pid_t sentry = -1;

	if (!proc)
		return;
	for (struct dirent *entry; (entry = readdir(proc));)
		process_note((pid_t)strtol(entry->d_name, NULL, DECIMAL), &all);
	closedir(proc);

	struct reader each = reader_of(all.data, all.size), again = each;

	while (reader_copy(&each, &process, sizeof(process))) {
		if (process.parent == warden && process.inner == 1)
			sentry = process.pid;
	}
	while (reader_copy(&again, &process, sizeof(process))) {
		if (process.parent == sentry)
			buffer_add(guests, &process, sizeof(process));
	}
}

pid_t host_pids_find(const struct buffer *guests, pid_t inner)
{
	struct reader each = reader_of(guests->data, guests->size);
	struct host_process process;

	while (reader_copy(&each, &process, sizeof(process))) {
		if (process.inner == inner)
			return process.pid;
	}
	return 0;
}
