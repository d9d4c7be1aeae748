#include "shim/local.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/auto.h"

static int local_open(const char *path, typeof(connect) *attach)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strncmp(path, LOCAL_SCHEME, strlen(LOCAL_SCHEME)) == 0)
		path += strlen(LOCAL_SCHEME);
	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path) + 1);

	AUTO(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
	    attach(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return fd_take(&fd);
}

int local_dial(const char *path)
{
	return local_open(path, connect);
}

int local_listen(const char *path)
{
	AUTO(close) int fd = local_open(path, bind);

	if (fd == -EADDRINUSE) {
		AUTO(close) int probe = local_dial(path);

		if (probe == -ECONNREFUSED && unlink(path) == 0)
			fd = local_open(path, bind);
	}
	if (fd >= 0 && listen(fd, SOMAXCONN) < 0)
		return -errno;
	return fd_take(&fd);
}
