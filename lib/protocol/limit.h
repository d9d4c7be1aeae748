/* The limits that the sentry enforces and reports with MESSAGE_LIMIT. It sends only the index, so
 * that the words on the user's terminal are the warden's. */
#pragma once

static const struct sentry_limit {
	const char *name; /* as in audit records */
	const char *words;
} sentry_limits[] = {
	{ "pids", "pids limit reached: a fork was refused" },
	{ "disk", "the overlay is full: raise --disk" },
	{ "tmpfs", "a tmpfs is full: raise its size" },
	{ "kernel-memory",
	  "the limit on buffers and other kernel memory was reached: raise --memory" },
	{ "descriptors", "the host's limit on open files was reached: raise `ulimit -Hn`" },
	{ "data-root", "the host's disk is full: make room where --data-root is" },
	{ "files-in-memory",
	  "files in memory have used up their share of the memory limit: raise --memory, or keep work on disk with --overlay disk" },
};
