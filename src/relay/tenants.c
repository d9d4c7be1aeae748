/* Finding others in a network namespace: a container under another runtime, which may not have
 * opened its ports yet, or a proxy that only keeps its sockets there. */
#include "relay/tenants.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/io.h"
#include "relay/netlink_client.h"

/* How the names of Picket's own processes begin. One that borrows it harms only itself. */
#define OWN_NAME_PREFIX "picket"

static bool is_tenant(int proc, const char *pid, const struct stat *ours)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	char path[NAME_MAX + sizeof("/ns/net")];
	struct stat theirs;

	snprintf(path, sizeof(path), "%s/ns/net", pid);
	if (fstatat(proc, path, &theirs, 0) < 0 || theirs.st_dev != ours->st_dev ||
	    theirs.st_ino != ours->st_ino)
		return false;
	snprintf(path, sizeof(path), "%s/comm", pid);
	return io_read_file(proc, path, &name) == 0 && name.size > 0 &&
	       strncmp(name.data, OWN_NAME_PREFIX, strlen(OWN_NAME_PREFIX)) != 0;
}

static int has_processes(void)
{
	struct stat ours;
	DIR *proc = stat("/proc/thread-self/ns/net", &ours) < 0 ? NULL : opendir("/proc");
	bool found = false;

	if (!proc)
		return -errno;
	for (const struct dirent *entry; !found && (entry = readdir(proc));)
		found = isdigit((unsigned char)entry->d_name[0]) &&
			is_tenant(dirfd(proc), entry->d_name, &ours);
	closedir(proc);
	return found;
}

static int visit_socket(const struct nlmsghdr *header, void *found)
{
	struct inet_diag_msg socket;

	netlink_fixed(header, &socket, sizeof(socket));

	struct ip_address local = ip_from_wire(socket.idiag_family, socket.id.idiag_src);
	*(bool *)found |= !ip_is_loopback(&local);
	return 0;
}

static int has_servers(void)
{
	static const struct inet_diag_req_v2 kinds[] = {
		{ AF_INET, IPPROTO_TCP, .idiag_states = 1U << TCP_LISTEN },
		{ AF_INET6, IPPROTO_TCP, .idiag_states = 1U << TCP_LISTEN },
		{ AF_INET, IPPROTO_UDP, .idiag_states = 1U << TCP_CLOSE },
		{ AF_INET6, IPPROTO_UDP, .idiag_states = 1U << TCP_CLOSE },
	};
	AUTO(close) int fd = netlink_open(NETLINK_SOCK_DIAG, 0);
	bool found = false;

	/* A kernel may lack any of these reports. Its processes are still found. */
	for (size_t i = 0; i < ARRAY_SIZE(kinds) && fd >= 0 && !found; i++)
		netlink_dump(fd, SOCK_DIAG_BY_FAMILY, &kinds[i], sizeof(kinds[i]), visit_socket,
			     &found);
	return found;
}

int namespace_has_tenants(void)
{
	return has_servers() ?: has_processes();
}
