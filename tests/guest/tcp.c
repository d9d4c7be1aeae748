/* TCP on loopback. */
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "sockets.h"

struct pair {
	int client, server;
};

static int listener_at(const char *text, int backlog)
{
	int fd = bound_socket(text, SOCK_STREAM);

	CHECK_OK(listen(fd, backlog));
	return fd;
}

static int dial(struct place place)
{
	int fd = CHECK_OK(socket(place.any.sa_family, SOCK_STREAM, 0));

	CHECK_OK(connect(fd, AT(place)));
	return fd;
}

static struct pair connected(const char *text)
{
	int listener = listener_at(text, 1);
	struct pair pair = { dial(name_of(listener)), CHECK_OK(accept(listener, NULL, NULL)) };

	close(listener);
	return pair;
}

TEST(bulk_data_arrives_whole_in_both_families)
{
	struct pair v4 = connected("127.0.0.1");
	check_bulk_transfer(v4.client, v4.server);

	struct pair v6 = connected("::1");
	check_bulk_transfer(v6.server, v6.client);
}

TEST(a_fresh_socket_is_not_connected)
{
	int fd = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
	struct place place = name_of(fd);
	char byte;

	CHECK_EQ(port_of(fd), 0);
	CHECK_EQ(events_of(fd, 0), POLLOUT | POLLHUP);
	CHECK_ERRNO(recv(fd, &byte, 1, 0), ENOTCONN);
	CHECK_ERRNO(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_ERRNO(getpeername(fd, &place.any, &place.size), ENOTCONN);
	CHECK_ERRNO(shutdown(fd, SHUT_RDWR), ENOTCONN);
	CHECK_ERRNO(accept(fd, NULL, NULL), EINVAL);
	CHECK_ERRNO(lseek(fd, 0, SEEK_SET), ESPIPE);
}

TEST(bad_arguments)
{
	int fd = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
	struct place foreign = place_of("192.0.2.1", 0);
	struct place v6 = place_of("::1", 0);

	CHECK_ERRNO(socket(0, SOCK_STREAM, 0), EAFNOSUPPORT);
	CHECK_ERRNO(socket(AF_INET, 75, 0), EINVAL);
	CHECK_ERRNO(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
	CHECK_ERRNO(socketpair(AF_INET, SOCK_STREAM, 0, (int[2]){ 0 }), EOPNOTSUPP);
	CHECK_ERRNO(bind(fd, AT(foreign)), EADDRNOTAVAIL);
	CHECK_ERRNO(bind(fd, AT(v6)), EAFNOSUPPORT);
	CHECK_ERRNO(bind(fd, &foreign.any, 3), EINVAL);
	CHECK_ERRNO(bind(fd, bad_pointer, foreign.size), EFAULT);
	CHECK_ERRNO(listen(CHECK_OK(open(".", O_RDONLY)), 1), ENOTSOCK);
	CHECK_ERRNO(listen(CHECK_OK(open(".", O_PATH)), 1), EBADF);
	CHECK_ERRNO(shutdown(fd, 3), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, "", 1), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_TCP, -1, &fd, sizeof(fd)), ENOPROTOOPT);
}

TEST(a_closed_port_refuses)
{
	struct place closed = name_of(bound_socket("127.0.0.1", SOCK_STREAM));
	int blocking = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
	int eager = CHECK_OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	struct place open = name_of(listener_at("127.0.0.1", 1));

	CHECK_ERRNO(connect(blocking, AT(closed)), ECONNREFUSED);
	CHECK_OK(connect(blocking, AT(open)));
	CHECK_ERRNO(connect(eager, AT(closed)), EINPROGRESS);
	CHECK_EQ(events_of(eager, POLLOUT), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP);
	CHECK_EQ(get_option(eager, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
	CHECK_EQ(get_option(eager, SOL_SOCKET, SO_ERROR), 0);
}

TEST(a_nonblocking_connect_reports_success_once)
{
	struct place place = name_of(listener_at("127.0.0.1", 1));
	int fd = CHECK_OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));

	CHECK_ERRNO(connect(fd, AT(place)), EINPROGRESS);
	CHECK_EQ(events_of(fd, POLLOUT), POLLOUT);
	CHECK_OK(connect(fd, AT(place)));
	CHECK_ERRNO(connect(fd, AT(place)), EISCONN);
}

TEST(a_full_backlog_delays_a_connect)
{
	int listener = listener_at("127.0.0.1", 0);
	struct place place = name_of(listener);
	int late = CHECK_OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));

	dial(place);
	CHECK_ERRNO(connect(late, AT(place)), EINPROGRESS);
	CHECK_ERRNO(connect(late, AT(place)), EALREADY);
	CHECK_OK(accept(listener, NULL, NULL));
	CHECK_EQ(events_of(late, POLLOUT), POLLOUT);
}

TEST(half_close)
{
	struct pair pair = connected("127.0.0.1");

	say(pair.client, "question");
	CHECK_OK(shutdown(pair.client, SHUT_WR));
	CHECK_EQ(events_of(pair.server, POLLRDHUP), POLLIN | POLLOUT | POLLRDHUP);
	CHECK_EQ(ask(pair.server, FIONREAD), 8);
	CHECK_STR(hear(pair.server, MSG_PEEK), "question");
	CHECK_STR(hear(pair.server, MSG_WAITALL), "question");
	CHECK_STR(hear(pair.server, 0), "");
	CHECK_ERRNO(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
	say(pair.server, "answer");
	close(pair.server);
	CHECK_EQ(events_of(pair.client, POLLRDHUP), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
	CHECK_STR(hear(pair.client, 0), "answer");
}

TEST(the_second_write_to_a_closed_peer_raises_sigpipe)
{
	struct pair pair = connected("127.0.0.1");

	close(pair.server);
	say(pair.client, "lost");
	CHECK(events_of(pair.client, POLLERR) & POLLHUP);

	pid_t child = CHECK_OK(fork());
	if (child == 0)
		_exit(write(pair.client, "x", 1) == 1);
	CHECK_EQ(child_status(child), 128 + SIGPIPE);
}

TEST(data_for_a_socket_that_is_shut_both_ways_resets_it)
{
	struct pair pair = connected("127.0.0.1");
	char byte;

	CHECK_OK(shutdown(pair.server, SHUT_RDWR));
	say(pair.client, "lost");
	CHECK(events_of(pair.client, POLLERR) & POLLHUP);
	CHECK_ERRNO(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_ERRNO(read(pair.server, &byte, 1), ECONNRESET);
}

TEST(unread_data_lingering_and_no_accept_all_reset)
{
	struct pair unread = connected("127.0.0.1");
	struct pair abrupt = connected("127.0.0.1");
	int listener = listener_at("127.0.0.1", 1);
	int ignored = dial(name_of(listener));
	char byte;

	say(unread.client, "x");
	close(unread.server);
	CHECK_ERRNO(read(unread.client, &byte, 1), ECONNRESET);
	CHECK_EQ(read(unread.client, &byte, 1), 0);

	CHECK_OK(setsockopt(abrupt.server, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			    sizeof(struct linger)));
	close(abrupt.server);
	CHECK_ERRNO(read(abrupt.client, &byte, 1), ECONNRESET);

	close(listener);
	CHECK_ERRNO(read(ignored, &byte, 1), ECONNRESET);
}

TEST(who_may_share_a_port)
{
	int first = listener_at("0.0.0.0", 1);
	struct place specific = place_of("127.0.0.1", port_of(first));
	struct place v6 = place_of("::", port_of(first));
	int second = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
	int third = CHECK_OK(socket(AF_INET6, SOCK_STREAM, 0));

	set_option(second, SOL_SOCKET, SO_REUSEADDR, 1);
	CHECK_ERRNO(bind(second, AT(specific)), EADDRINUSE);
	CHECK_ERRNO(bind(third, AT(v6)), EADDRINUSE);
	set_option(third, SOL_IPV6, IPV6_V6ONLY, 1);
	CHECK_OK(bind(third, AT(v6)));
	close(first);
	CHECK_OK(bind(second, AT(specific)));
	CHECK_ERRNO(bind(second, AT(specific)), EINVAL);
}

TEST(reuseport_spreads_connections)
{
	struct place place = place_of("127.0.0.1", 0);
	int listeners[2];

	for (int i = 0; i < 2; i++) {
		listeners[i] = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
		set_option(listeners[i], SOL_SOCKET, SO_REUSEPORT, 1);
		CHECK_OK(bind(listeners[i], AT(place)));
		CHECK_OK(listen(listeners[i], 64));
		place = name_of(listeners[i]);
	}
	for (int i = 0; i < 40; i++)
		dial(place);
	CHECK_EQ(events_of(listeners[0], 0), POLLIN);
	CHECK_EQ(events_of(listeners[1], 0), POLLIN);
}

TEST(a_low_port_needs_privilege)
{
	struct place place = place_of("127.0.0.1", 81);

	CHECK_OK(setuid(1000));
	CHECK_ERRNO(bind(CHECK_OK(socket(AF_INET, SOCK_STREAM, 0)), AT(place)), EACCES);
}

TEST(an_ipv6_listener_takes_ipv4_as_mapped)
{
	int listener = listener_at("::", 1);
	int client = dial(place_of("127.0.0.1", port_of(listener)));
	struct place wanted = place_of("::ffff:127.0.0.1", port_of(client));
	struct place peer = { .size = sizeof(peer.storage) };

	int server = CHECK_OK(accept(listener, &peer.any, &peer.size));
	CHECK_EQ(peer.size, wanted.size);
	CHECK(memcmp(&peer.v6, &wanted.v6, wanted.size) == 0);
	/* Not every Linux has this option. */
	if (setsockopt(server, SOL_IPV6, IPV6_ADDRFORM, &(int){ AF_INET }, sizeof(int)) == 0 ||
	    in_sandbox())
		CHECK_EQ(name_of(server).v4.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
}

TEST(options_are_inherited_and_reported)
{
	int listener = listener_at("127.0.0.1", 1);
	struct tcp_info info;
	socklen_t size = sizeof(info);

	set_option(listener, SOL_TCP, TCP_NODELAY, 7);
	set_option(listener, SOL_SOCKET, SO_SNDBUF, 10000);
	dial(name_of(listener));

	int fd = CHECK_OK(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	CHECK_EQ(get_option(fd, SOL_TCP, TCP_NODELAY), 1);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_SNDBUF), 20000);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);
	CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ACCEPTCONN), 0);
	CHECK_EQ(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_OK(getsockopt(fd, SOL_TCP, TCP_INFO, &info, &size));
	CHECK_EQ(info.tcpi_state, TCP_ESTABLISHED);
}

static void ignore(int signo)
{
}

TEST(a_timeout_gives_eagain_and_forbids_restart)
{
	struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	struct pair pair = connected("127.0.0.1");
	struct timeval time = { 0, 10000 };
	char byte;

	CHECK_OK(setsockopt(pair.client, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time)));
	CHECK_ERRNO(read(pair.client, &byte, 1), EAGAIN);

	time.tv_sec = 60;
	CHECK_OK(setsockopt(pair.client, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time)));
	CHECK_OK(sigaction(SIGALRM, &action, NULL));
	ualarm(10000, 10000);
	CHECK_ERRNO(read(pair.client, &byte, 1), EINTR);
	ualarm(0, 0);
}

TEST(a_full_socket_gives_an_edge_when_it_drains)
{
	static char bytes[65536];
	struct pair pair = connected("127.0.0.1");
	struct epoll_event event = { EPOLLOUT | EPOLLET };
	int epoll = CHECK_OK(epoll_create1(0));
	long queued = 0;
	long size;

	while ((size = send(pair.client, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0)
		queued += size;
	CHECK_EQ(errno, EAGAIN);
	CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.client, &event));
	while (queued > 0)
		queued -= CHECK_OK(read(pair.server, bytes, sizeof(bytes)));
	CHECK_EQ(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
}

TEST(shutdown_wakes_an_accept)
{
	int listener = listener_at("127.0.0.1", 1);
	pid_t child = CHECK_OK(fork());

	if (child == 0) {
		CHECK_ERRNO(accept(listener, NULL, NULL), EINVAL);
		_exit(0);
	}
	wait_until_asleep(child);
	CHECK_OK(shutdown(listener, SHUT_RD));
	CHECK_EQ(child_status(child), 0);
}

TEST(urgent_data)
{
	struct pair pair = connected("127.0.0.1");
	char byte;

	CHECK_ERRNO(recv(pair.server, &byte, 1, MSG_OOB), EINVAL);
	CHECK_EQ(send(pair.client, "ab!", 3, MSG_OOB), 3);
	say(pair.client, "cd");
	CHECK(events_of(pair.server, POLLPRI) & POLLIN);
	CHECK_STR(hear(pair.server, 0), "ab");
	CHECK_EQ(sockatmark(pair.server), 1);
	CHECK_STR(hear(pair.server, MSG_OOB), "!");
	CHECK_STR(hear(pair.server, 0), "cd");
}

TEST(a_fault_loses_no_data)
{
	struct pair pair = connected("127.0.0.1");

	CHECK_ERRNO(send(pair.client, bad_pointer, 1, 0), EFAULT);
	say(pair.client, "kept");
	CHECK_ERRNO(recv(pair.server, bad_pointer, 4, 0), EFAULT);
	CHECK_STR(hear(pair.server, 0), "kept");
}

TEST(fast_open_connects_and_sends)
{
	int listener = listener_at("127.0.0.1", 1);
	struct place place = name_of(listener);
	int fd = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));

	CHECK_EQ(sendto(fd, "early", 5, MSG_FASTOPEN, AT(place)), 5);
	CHECK_STR(hear(CHECK_OK(accept(listener, NULL, NULL)), 0), "early");
}

TEST(proc_lists_a_listener)
{
	char line[64];

	snprintf(line, sizeof(line), "0100007F:%04X 00000000:0000 0A",
		 port_of(listener_at("127.0.0.1", 1)));
	CHECK(strstr(read_file("/proc/net/tcp"), line));
}

TEST(corked_data_comes_out_in_the_end)
{
	struct pair pair = connected("127.0.0.1");

	CHECK_EQ(send(pair.client, "one ", 4, MSG_MORE), 4);
	say(pair.client, "piece");
	CHECK_STR(hear(pair.server, 0), "one piece");
	set_option(pair.client, SOL_TCP, TCP_CORK, 1);
	say(pair.client, "by the timer");
	CHECK_STR(hear(pair.server, 0), "by the timer");
	say(pair.client, "by the close");
	close(pair.client);
	CHECK_STR(hear(pair.server, MSG_DONTWAIT), "by the close");
}
