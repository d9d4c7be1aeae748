#include "kernel/snapshot_format1.h"

#include "base/macro.h"

#include <string.h>

/* The structs and arrays, which may since have grown. Numbers keep their size. */
static const struct {
	const char *name;
	size_t size;
} sizes[] = {
	{ "datagram.destination", 18 },
	{ "datagram.source", 18 },
	{ "epoll.event", 12 },
	{ "inet.chosen", 18 },
	{ "inet.local", 18 },
	{ "inet.remote", 18 },
	{ "inotify.header", 16 },
	{ "ipc.limits", 120 },
	{ "ipc.perm", 48 },
	{ "memfd.extent", 24 },
	{ "mm.layout", 472 },
	{ "mm.region", 48 },
	{ "mm.run", 24 },
	{ "mm.stamp", 16 },
	{ "mqueue.cookie", 32 },
	{ "process.children_usage", 144 },
	{ "process.limits", 256 },
	{ "process.usage", 144 },
	{ "scope.deny_syscalls", 64 },
	{ "socket.destination", 16 },
	{ "task.actions", 2080 },
	{ "task.affinity", 128 },
	{ "task.info", 128 },
	{ "task.stack", 24 },
	{ "tty.ends_line", 512 },
	{ "tty.fixed", 36 },
	{ "tty.input", 4096 },
	{ "tty.termios", 44 },
	{ "vfs.mount", 120 },
};

size_t format1_field_size(const char *name, size_t size_today)
{
	for (size_t i = 0; size_today > sizeof(uint64_t) && i < ARRAY_SIZE(sizes); i++)
		if (strcmp(sizes[i].name, name) == 0)
			return sizes[i].size;
	return size_today;
}
