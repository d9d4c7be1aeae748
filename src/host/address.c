#include "host/address.h"

#include "base/auto.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define CONNECT_SECONDS_MAX 10

/* A path too long for an address is reached through a descriptor of its folder. */
static int address_of(const char *path, struct sockaddr_un *address, int *folder)
{
	const char *name = strrchr(path, '/');
	size_t room = sizeof(address->sun_path);

	address->sun_family = AF_UNIX;
	if ((size_t)snprintf(address->sun_path, room, "%s", path) < room)
		return 0;

	AUTO(free) char *parent = name ? strndup(path, name - path + 1) : NULL;
	if (!parent)
		return -ENAMETOOLONG;
	*folder = open(parent, O_PATH | O_CLOEXEC);
	if (*folder < 0)
		return -errno;
	if ((size_t)snprintf(address->sun_path, room, "/proc/self/fd/%d%s", *folder, name) >= room)
		return -ENAMETOOLONG;
	return 0;
}

int address_connect(const char *path, int type)
{
	struct timeval patience = { .tv_sec = CONNECT_SECONDS_MAX };
	struct sockaddr_un address;
	AUTO(close) int folder = -1;
	int result = address_of(path, &address, &folder);

	if (result < 0)
		return result;

	AUTO(close) int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return fd_take(&fd);
}

int address_listen(const char *path)
{
	struct sockaddr_un address;
	AUTO(close) int folder = -1;
	int result = address_of(path, &address, &folder);

	if (result < 0)
		return result;

	/* The name takes its mode from the socket, so it is private from the first moment. */
	AUTO(close) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return fd_take(&fd);
}
