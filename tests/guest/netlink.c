/* Netlink and the interface ioctls. */
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

#include "sockets.h"

static long reply[4096];

static const struct nlmsghdr *request(int fd, int type, int flags, const void *body, size_t size)
{
	struct nlmsghdr header = { NLMSG_LENGTH(size), type, NLM_F_REQUEST | flags, 42, 0 };
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, size } };

	CHECK_EQ(sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, 0),
		 header.nlmsg_len);
	CHECK_OK(recv(fd, reply, sizeof(reply), 0));
	return (const struct nlmsghdr *)reply;
}

TEST(getifaddrs_finds_loopback)
{
	struct ifaddrs *all;
	int found = 0;

	CHECK_OK(getifaddrs(&all));
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		if (strcmp(each->ifa_name, "lo") != 0)
			continue;
		CHECK(each->ifa_flags & IFF_LOOPBACK);
		if (each->ifa_addr->sa_family == AF_INET)
			CHECK_STR(inet_ntoa(((struct sockaddr_in *)each->ifa_netmask)->sin_addr),
				  "255.0.0.0");
		found++;
	}
	CHECK_EQ(found, 3);
	freeifaddrs(all);
}

TEST(interface_ioctls)
{
	int fd = CHECK_OK(socket(AF_INET, SOCK_DGRAM, 0));
	struct ifreq entries[8];
	struct ifconf list = { sizeof(entries), { .ifcu_req = entries } };
	char name[IF_NAMESIZE];

	CHECK_EQ(if_nametoindex("lo"), 1);
	CHECK_EQ(if_nametoindex("absent"), 0);
	CHECK_STR(if_indextoname(1, name), "lo");
	CHECK_OK(ioctl(fd, SIOCGIFCONF, &list));
	CHECK_STR(inet_ntoa(((struct sockaddr_in *)&entries[0].ifr_addr)->sin_addr), "127.0.0.1");
	CHECK_OK(ioctl(fd, SIOCGIFMTU, &entries[0]));
	CHECK_EQ(entries[0].ifr_mtu, 65536);
	CHECK_ERRNO(ioctl(fd, TIOCGWINSZ, entries), ENOTTY);
}

TEST(replies_are_addressed_and_errors_reported)
{
	int fd = CHECK_OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
	struct ifinfomsg link = { .ifi_index = 1 };
	const struct nlmsghdr *header = request(fd, RTM_GETLINK, 0, &link, sizeof(link));

	CHECK_EQ(header->nlmsg_type, RTM_NEWLINK);
	CHECK_EQ(header->nlmsg_seq, 42);
	CHECK_EQ(header->nlmsg_pid, getpid());

	link.ifi_index = 9999;
	header = request(fd, RTM_GETLINK, 0, &link, sizeof(link));
	CHECK_EQ(((struct nlmsgerr *)NLMSG_DATA(header))->error, -ENODEV);

	CHECK_OK(setuid(1000));
	header = request(fd, RTM_DELLINK, 0, &link, sizeof(link));
	CHECK_EQ(((struct nlmsgerr *)NLMSG_DATA(header))->error, -EPERM);
}

TEST(diagnostics_list_a_listener)
{
	int fd = CHECK_OK(socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG));
	struct inet_diag_req_v2 wanted = { AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN };
	int listener = bound_socket("127.0.0.1", SOCK_STREAM);

	CHECK_OK(listen(listener, 17));

	const struct nlmsghdr *header =
		request(fd, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &wanted, sizeof(wanted));
	CHECK_EQ(header->nlmsg_type, SOCK_DIAG_BY_FAMILY);

	const struct inet_diag_msg *found = NLMSG_DATA(header);
	CHECK_EQ(ntohs(found->id.idiag_sport), port_of(listener));
	CHECK_EQ(found->idiag_wqueue, 17);
}
