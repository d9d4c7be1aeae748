#include "base/channel.h"

#include "base/auto.h"

#include <string.h>
#include <sys/socket.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(CHANNEL_MAX_FDS * sizeof(int))];
};

void channel_fds_close(struct channel_fds *passed)
{
	while (passed->count)
		fd_close(&passed->fds[--passed->count]);
}

int channel_send(int socket, const void *bytes, size_t size, const int *fds, size_t fd_count,
		 int flags)
{
	struct iovec part = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };

	if (fd_count > CHANNEL_MAX_FDS)
		return -EMSGSIZE;
	if (fd_count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static void collect_fds(struct msghdr *message, struct channel_fds *passed)
{
	for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
	     header = CMSG_NXTHDR(message, header)) {
		if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
			continue;

		size_t count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(passed->fds + passed->count, CMSG_DATA(header), count * sizeof(int));
		passed->count += count;
	}
}

ssize_t channel_receive(int socket, void *bytes, size_t capacity, struct channel_fds *passed,
			int flags)
{
	struct iovec part = { bytes, capacity };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control control;

	if (passed) {
		passed->count = 0;
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}

	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
	if (size < 0)
		return -errno;
	if (passed)
		collect_fds(&message, passed);
	if (!(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
		return size;
	if (passed)
		channel_fds_close(passed);
	return -EMSGSIZE;
}
