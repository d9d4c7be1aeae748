/* UDP and ping sockets on loopback. */
#include <netinet/ip_icmp.h>
#include <time.h>

#include <linux/errqueue.h>

#include "sockets.h"

static int aimed_at(struct place place)
{
	int fd = CHECK_OK(socket(place.any.sa_family, SOCK_DGRAM, 0));

	CHECK_OK(connect(fd, AT(place)));
	return fd;
}

static struct place closed_port(void)
{
	int fd = bound_socket("127.0.0.1", SOCK_DGRAM);
	struct place place = name_of(fd);

	close(fd);
	return place;
}

TEST(datagrams_keep_their_bounds_and_their_source)
{
	int server = bound_socket("::1", SOCK_DGRAM);
	int client = aimed_at(name_of(server));
	struct place from = { .size = sizeof(from.storage) };
	char text[4];

	say(client, "too long");
	say(client, "");
	say(client, "last");
	CHECK_EQ(ask(server, FIONREAD), 8);
	CHECK_EQ(recvfrom(server, text, sizeof(text), MSG_TRUNC, &from.any, &from.size), 8);
	CHECK_EQ(ntohs(from.v6.sin6_port), port_of(client));
	CHECK_STR(hear(server, 0), "");
	CHECK_STR(hear(server, MSG_PEEK), "last");
	CHECK_STR(hear(server, 0), "last");
	CHECK_ERRNO(recv(server, text, 1, MSG_DONTWAIT), EAGAIN);
}

TEST(what_a_send_refuses)
{
	static char bytes[65536];
	struct place place = name_of(bound_socket("127.0.0.1", SOCK_DGRAM));
	struct place no_port = place_of("127.0.0.1", 0);
	int fd = CHECK_OK(socket(AF_INET, SOCK_DGRAM, 0));

	CHECK_ERRNO(send(fd, "x", 1, 0), EDESTADDRREQ);
	CHECK_ERRNO(sendto(fd, "x", 1, 0, AT(no_port)), EINVAL);
	CHECK_ERRNO(sendto(fd, "x", 1, MSG_OOB, AT(place)), EOPNOTSUPP);
	CHECK_ERRNO(sendto(fd, bytes, 65508, 0, AT(place)), EMSGSIZE);
	CHECK_EQ(sendto(fd, bytes, 65507, 0, AT(place)), 65507);
	CHECK_ERRNO(listen(fd, 1), EOPNOTSUPP);
	CHECK_ERRNO(accept(fd, NULL, NULL), EOPNOTSUPP);
}

TEST(only_a_connected_socket_hears_of_a_closed_port)
{
	struct place closed = closed_port();
	int loose = bound_socket("127.0.0.1", SOCK_DGRAM);
	int fixed = aimed_at(closed);
	char byte;

	CHECK_EQ(sendto(loose, "x", 1, 0, AT(closed)), 1);
	say(fixed, "x");
	CHECK_ERRNO(recv(fixed, &byte, 1, 0), ECONNREFUSED);
	CHECK_EQ(events_of(loose, 0), POLLOUT);
}

TEST(the_error_queue)
{
	struct place closed = closed_port();
	int fd = bound_socket("127.0.0.1", SOCK_DGRAM);
	long control[16];
	char quoted[8] = "";
	struct iovec part = { quoted, sizeof(quoted) };
	struct msghdr message = { NULL, 0, &part, 1, control, sizeof(control), 0 };

	set_option(fd, SOL_IP, IP_RECVERR, 1);
	CHECK_EQ(sendto(fd, "lost", 4, 0, AT(closed)), 4);
	CHECK(events_of(fd, POLLERR) & POLLERR);
	CHECK_EQ(recvmsg(fd, &message, MSG_ERRQUEUE), 4);
	CHECK_STR(quoted, "lost");

	const struct sock_extended_err *error = (void *)CMSG_DATA(CMSG_FIRSTHDR(&message));
	CHECK_EQ(error->ee_errno, ECONNREFUSED);
	CHECK_EQ(error->ee_code, ICMP_PORT_UNREACH);
	CHECK_EQ(events_of(fd, 0), POLLOUT);
}

TEST(connect_filters_and_can_be_undone)
{
	int friend = bound_socket("127.0.0.1", SOCK_DGRAM);
	int fd = aimed_at(name_of(friend));
	struct place place = name_of(fd);
	struct sockaddr none = { AF_UNSPEC };

	CHECK_EQ(place.v4.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
	say(aimed_at(place), "stranger");
	CHECK_EQ(sendto(friend, "friend", 6, 0, AT(place)), 6);
	CHECK_STR(hear(fd, 0), "friend");
	CHECK_OK(connect(fd, &none, sizeof(none)));
	CHECK_EQ(port_of(fd), 0);
	CHECK_ERRNO(send(fd, "x", 1, 0), EDESTADDRREQ);
}

TEST(more_joins_sends_into_one_datagram)
{
	int server = bound_socket("127.0.0.1", SOCK_DGRAM);
	int client = aimed_at(name_of(server));

	CHECK_EQ(send(client, "one ", 4, MSG_MORE), 4);
	CHECK_EQ(events_of(server, 0), POLLOUT);
	say(client, "piece");
	CHECK_STR(hear(server, 0), "one piece");
}

TEST(packet_info_names_the_destination)
{
	int server = bound_socket("0.0.0.0", SOCK_DGRAM);
	struct place place = place_of("127.0.0.9", port_of(server));
	long control[16];
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };

	set_option(server, SOL_IP, IP_PKTINFO, 1);
	say(aimed_at(place), "x");
	CHECK_EQ(recvmsg(server, &message, 0), 0);
	CHECK_EQ(message.msg_flags, MSG_TRUNC);

	const struct in_pktinfo *info = (void *)CMSG_DATA(CMSG_FIRSTHDR(&message));
	CHECK_EQ(info->ipi_addr.s_addr, place.v4.sin_addr.s_addr);
	CHECK_EQ(info->ipi_ifindex, 1);
}

TEST(batches)
{
	int server = bound_socket("127.0.0.1", SOCK_DGRAM);
	char text[3][8] = { "a", "bb", "ccc" };
	struct iovec parts[3];
	struct mmsghdr batch[3];

	for (size_t i = 0; i < 3; i++) {
		parts[i] = (struct iovec){ text[i], i + 1 };
		batch[i] = (struct mmsghdr){ .msg_hdr = { .msg_iov = &parts[i], .msg_iovlen = 1 } };
	}
	CHECK_EQ(sendmmsg(aimed_at(name_of(server)), batch + 1, 2, 0), 2);
	CHECK_EQ(batch[2].msg_len, 3);
	CHECK_EQ(recvmmsg(server, batch, 3, MSG_WAITFORONE, NULL), 2);
	CHECK_EQ(batch[0].msg_hdr.msg_flags, MSG_TRUNC);
	CHECK_STR(text[1], "cc");
}

TEST(a_full_socket_drops)
{
	static char bytes[1000];
	int server = bound_socket("127.0.0.1", SOCK_DGRAM);
	int client = aimed_at(name_of(server));
	int kept = 0;

	set_option(server, SOL_SOCKET, SO_RCVBUF, 10000);
	for (int i = 0; i < 100; i++)
		CHECK_EQ(send(client, bytes, sizeof(bytes), 0), sizeof(bytes));
	while (recv(server, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		kept++;
	CHECK(kept > 0 && kept <= 20);
}

TEST(ping)
{
	struct place place = place_of("127.0.0.1", 0);
	struct icmphdr echo = { ICMP_ECHO, .un.echo.sequence = 7 };
	int fd = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP);

	if (fd < 0 && errno == EACCES && !in_sandbox())
		test_skip("ping_group_range leaves us out");
	CHECK_EQ(sendto(fd, &echo, sizeof(echo), 0, AT(place)), sizeof(echo));
	CHECK_EQ(read(fd, &echo, sizeof(echo)), sizeof(echo));
	CHECK_EQ(echo.type, ICMP_ECHOREPLY);
	CHECK_EQ(echo.un.echo.sequence, 7);
	CHECK_EQ(ntohs(echo.un.echo.id), port_of(fd));
	CHECK_ERRNO(sendto(fd, &echo, sizeof(echo), 0, AT(place)), EINVAL);
}

TEST(multicast_on_loopback_reaches_every_member)
{
	struct place group = place_of("239.1.2.3", 5353);
	struct ip_mreqn request = { group.v4.sin_addr, .imr_ifindex = 1 };
	int sender = CHECK_OK(socket(AF_INET, SOCK_DGRAM, 0));
	int members[2];

	for (int i = 0; i < 2; i++) {
		members[i] = CHECK_OK(socket(AF_INET, SOCK_DGRAM, 0));
		set_option(members[i], SOL_SOCKET, SO_REUSEADDR, 1);
		CHECK_OK(bind(members[i], AT(group)));
		CHECK_OK(setsockopt(members[i], SOL_IP, IP_ADD_MEMBERSHIP, &request,
				    sizeof(request)));
	}
	CHECK_OK(setsockopt(sender, SOL_IP, IP_MULTICAST_IF, &request, sizeof(request)));
	CHECK_EQ(sendto(sender, "all", 3, 0, AT(group)), 3);
	CHECK_STR(hear(members[0], 0), "all");
	CHECK_STR(hear(members[1], 0), "all");
	CHECK_OK(setsockopt(members[0], SOL_IP, IP_DROP_MEMBERSHIP, &request, sizeof(request)));
	CHECK_ERRNO(setsockopt(members[0], SOL_IP, IP_DROP_MEMBERSHIP, &request, sizeof(request)),
		    EADDRNOTAVAIL);
}
