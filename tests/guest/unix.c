/* UNIX sockets. */
#include <stddef.h>
#include <sys/un.h>

#include "sockets.h"

static struct place path_place(const char *path)
{
	struct place place = { .size = offsetof(struct sockaddr_un, sun_path) + strlen(path) };
	struct sockaddr_un *name = (struct sockaddr_un *)&place.storage;

	name->sun_family = AF_UNIX;
	strcpy(name->sun_path, path);
	if (path[0] == '@')
		name->sun_path[0] = '\0';
	return place;
}

static int bound_to(const char *path, int type)
{
	struct place place = path_place(path);
	int fd = CHECK_OK(socket(AF_UNIX, type, 0));

	CHECK_OK(bind(fd, AT(place)));
	return fd;
}

static int connect_to(int fd, const char *path)
{
	struct place place = path_place(path);

	return connect(fd, AT(place));
}

static long send_control(int fd, const char *text, int type, const void *data, size_t size)
{
	long control[16] = { 0 };
	struct iovec part = { (char *)text, strlen(text) };
	struct msghdr message = { NULL, 0, &part, 1, control, CMSG_SPACE(size), 0 };
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	*header = (struct cmsghdr){ CMSG_LEN(size), SOL_SOCKET, type };
	memcpy(CMSG_DATA(header), data, size);
	return sendmsg(fd, &message, 0);
}

struct received {
	char text[16];
	int flags;
	size_t control_size;
	union {
		struct cmsghdr header;
		long control[16];
	};
};

static void receive(int fd, size_t room, int flags, struct received *got)
{
	struct iovec part = { got->text, sizeof(got->text) - 1 };
	struct msghdr message = { NULL, 0, &part, 1, got->control, room, 0 };

	got->text[CHECK_OK(recvmsg(fd, &message, flags))] = '\0';
	got->flags = message.msg_flags;
	got->control_size = message.msg_controllen;
}

static int first_fd(const struct received *got)
{
	int fd;

	memcpy(&fd, CMSG_DATA(&got->header), sizeof(fd));
	return fd;
}

TEST(bulk_data_arrives_whole)
{
	int ends[2];

	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	check_bulk_transfer(ends[0], ends[1]);
}

TEST(a_path_names_a_socket_until_it_closes)
{
	int listener = bound_to("door", SOCK_STREAM);
	int fd = CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0));
	struct place place = path_place("door");
	struct stat status;

	CHECK_OK(stat("door", &status));
	CHECK(S_ISSOCK(status.st_mode));
	CHECK_EQ(name_of(listener).size, place.size + 1);
	CHECK_ERRNO(open("door", O_RDONLY), ENXIO);
	CHECK_ERRNO(bind(fd, AT(place)), EADDRINUSE);
	CHECK_ERRNO(connect_to(fd, "door"), ECONNREFUSED);
	CHECK_ERRNO(connect_to(fd, "absent"), ENOENT);
	CHECK_ERRNO(connect_to(fd, "."), ECONNREFUSED);
	CHECK_ERRNO(connect_to(CHECK_OK(socket(AF_UNIX, SOCK_DGRAM, 0)), "door"), EPROTOTYPE);

	CHECK_OK(listen(listener, 1));
	CHECK_OK(rename("door", "gate"));
	CHECK_OK(connect_to(fd, "gate"));
	CHECK_ERRNO(connect_to(fd, "gate"), EISCONN);
	say(fd, "early");
	CHECK_STR(hear(CHECK_OK(accept(listener, NULL, NULL)), 0), "early");
	close(listener);
	CHECK_ERRNO(connect_to(CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0)), "gate"), ECONNREFUSED);
}

TEST(connecting_needs_write_permission)
{
	CHECK_OK(listen(bound_to("door", SOCK_STREAM), 1));
	CHECK_OK(chmod("door", 0755));
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(connect_to(CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0)), "door"), EACCES);
}

TEST(abstract_and_automatic_names)
{
	int first = bound_to("@picket-test", SOCK_DGRAM);
	int second = CHECK_OK(socket(AF_UNIX, SOCK_DGRAM, 0));
	struct place place = path_place("@picket-test");

	CHECK_ERRNO(bind(second, AT(place)), EADDRINUSE);
	CHECK_EQ(name_of(second).size, 2);
	CHECK_OK(bind(second, &place.any, 2));
	CHECK_EQ(name_of(second).size, 8);
	CHECK_EQ(sendto(second, "x", 1, 0, AT(place)), 1);
	CHECK_STR(hear(first, 0), "x");
	close(first);
	CHECK_ERRNO(sendto(second, "x", 1, 0, AT(place)), ECONNREFUSED);
}

TEST(a_full_backlog_blocks)
{
	int listener = bound_to("door", SOCK_SEQPACKET);

	CHECK_OK(listen(listener, 0));
	CHECK_OK(connect_to(CHECK_OK(socket(AF_UNIX, SOCK_SEQPACKET, 0)), "door"));
	CHECK_ERRNO(
		connect_to(CHECK_OK(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0)), "door"),
		EAGAIN);

	pid_t child = CHECK_OK(fork());
	if (child == 0)
		_exit(connect_to(CHECK_OK(socket(AF_UNIX, SOCK_SEQPACKET, 0)), "door"));
	wait_until_asleep(child);
	CHECK_OK(accept(listener, NULL, NULL));
	CHECK_EQ(child_status(child), 0);

	struct ucred peer;
	socklen_t size = sizeof(peer);
	CHECK_OK(getsockopt(CHECK_OK(accept(listener, NULL, NULL)), SOL_SOCKET, SO_PEERCRED, &peer,
			    &size));
	CHECK_EQ(peer.pid, child);
}

TEST(closing_with_unread_data_resets)
{
	int ends[2];
	char byte;

	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	say(ends[0], "unread");
	say(ends[1], "last");
	close(ends[1]);
	CHECK_EQ(events_of(ends[0], 0), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP);
	CHECK_STR(hear(ends[0], 0), "last");
	CHECK_ERRNO(read(ends[0], &byte, 1), ECONNRESET);
	CHECK_EQ(read(ends[0], &byte, 1), 0);
	CHECK_ERRNO(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
}

TEST(a_datagram_sender_waits_for_room)
{
	int receiver = bound_to("box", SOCK_DGRAM);
	int sender = CHECK_OK(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
	int count = 0;

	CHECK_OK(connect_to(sender, "box"));
	while (send(sender, "x", 1, 0) == 1)
		count++;
	CHECK_EQ(errno, EAGAIN);
	CHECK_EQ(events_of(sender, 0), 0);
	while (count-- > 0)
		CHECK_STR(hear(receiver, 0), "x");
	CHECK_EQ(events_of(sender, 0), POLLOUT);
	close(receiver);
	CHECK_ERRNO(send(sender, "x", 1, 0), ECONNREFUSED);
	CHECK_ERRNO(send(sender, "x", 1, 0), ENOTCONN);
}

TEST(descriptors_end_a_read_of_a_stream)
{
	struct received got;
	int ends[2];
	int inner[2];

	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, inner));
	say(ends[0], "a");
	CHECK_EQ(send_control(ends[0], "b", SCM_RIGHTS, &inner[0], sizeof(int)), 1);
	say(ends[0], "c");
	close(inner[0]);

	receive(ends[1], sizeof(got.control), MSG_CMSG_CLOEXEC | MSG_WAITALL, &got);
	CHECK_STR(got.text, "ab");
	CHECK_EQ(got.control_size, CMSG_SPACE(sizeof(int)));
	CHECK_EQ(fcntl(first_fd(&got), F_GETFD), FD_CLOEXEC);
	say(first_fd(&got), "through");
	CHECK_STR(hear(inner[1], 0), "through");
	CHECK_STR(hear(ends[1], 0), "c");
	CHECK_ERRNO(send_control(ends[0], "x", SCM_RIGHTS, &(int){ 999 }, sizeof(int)), EBADF);
}

TEST(a_peek_sees_every_small_write)
{
	int ends[2];

	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	for (int i = 0; i < 100; i++)
		say(ends[0], "x");
	CHECK_EQ(strlen(hear(ends[1], MSG_PEEK)), 100);
	CHECK_EQ(strlen(hear(ends[1], 0)), 100);
}

TEST(descriptors_without_room_are_closed)
{
	struct received got;
	int ends[2];
	int inner[2];

	CHECK_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, inner));
	CHECK_EQ(send_control(ends[0], "x", SCM_RIGHTS, (int[]){ 0, inner[0] }, 2 * sizeof(int)),
		 1);
	close(inner[0]);
	receive(ends[1], CMSG_LEN(sizeof(int)), 0, &got);
	CHECK_EQ(got.flags, MSG_CTRUNC);
	CHECK_EQ(got.header.cmsg_len, CMSG_LEN(sizeof(int)));
	CHECK_STR(hear(inner[1], 0), "");
}

/* Leaves a socket that holds itself and `fd`, and returns that socket. */
static int make_ring(int fd)
{
	int ends[2];

	CHECK_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	CHECK_EQ(send_control(ends[0], "x", SCM_RIGHTS, (int[]){ fd, ends[1] }, 2 * sizeof(int)),
		 1);
	close(fd);
	close(ends[0]);
	return ends[1];
}

TEST(a_ring_of_sockets_is_collected_only_when_unreachable)
{
	struct received got;
	int lost[2];
	int kept[2];

	CHECK_OK(pipe(lost));
	CHECK_OK(pipe(kept));

	int holder = make_ring(make_ring(kept[1]));
	close(make_ring(lost[1]));
	close(CHECK_OK(socket(AF_UNIX, SOCK_DGRAM, 0)));
	CHECK_EQ(events_of(lost[0], POLLIN), POLLHUP);

	receive(holder, sizeof(got.control), 0, &got);
	receive(first_fd(&got), sizeof(got.control), 0, &got);
	CHECK_EQ(write(first_fd(&got), "x", 1), 1);
}

TEST(credentials_are_checked_and_passed)
{
	struct ucred claim = { getpid(), 5, 6 };
	struct received got;
	int ends[2];

	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	set_option(ends[1], SOL_SOCKET, SO_PASSCRED, 1);
	CHECK_EQ(send_control(ends[0], "first", SCM_CREDENTIALS, &claim, sizeof(claim)), 5);
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(send_control(ends[0], "x", SCM_CREDENTIALS, &claim, sizeof(claim)), EPERM);
	say(ends[0], "second");

	receive(ends[1], sizeof(got.control), 0, &got);
	CHECK_STR(got.text, "first");
	CHECK(memcmp(CMSG_DATA(&got.header), &claim, sizeof(claim)) == 0);
	receive(ends[1], sizeof(got.control), 0, &got);
	memcpy(&claim, CMSG_DATA(&got.header), sizeof(claim));
	CHECK_EQ(claim.uid, 1000);
	CHECK_EQ(claim.pid, getpid());
}
