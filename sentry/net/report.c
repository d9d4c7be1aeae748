/* The texts under /proc/net. */
#include "net/report.h"

#include <inttypes.h>
#include <net/route.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <linux/rtnetlink.h>

#include "net/inet/inet.h"
#include "net/link/packet.h"
#include "net/proc.h"
#include "net/unix/unix.h"

/* Numbers that only these texts use. */
#define UNIX_ACCEPTS 0x10000
#define UNIX_UNCONNECTED 1
#define UNIX_CONNECTED 3
#define V6_SCOPE_HOST 0x10
#define V6_SCOPE_LINK 0x20
#define V6_ROUTE_METRIC 0x100

bool report_socket(struct socket *socket, struct socket_summary *summary)
{
	*summary = (struct socket_summary){ 0 };
	socket->ops->summarize(socket, summary);
	if (socket->listening)
		*summary = (struct socket_summary){ TCP_LISTEN, socket->arrival_count,
						    socket->backlog, 0 };
	if (socket->family != AF_INET && socket->family != AF_INET6)
		return true;
	return socket->type == SOCK_STREAM ? summary->state != TCP_CLOSE
					   : inet_of(socket)->has_port;
}

/* As 32-bit words in the host's order, which is how Linux prints them. */
static void put_words(struct buffer *text, int family, const struct ip_address *address)
{
	struct reader words = reader_of(address, sizeof(*address));

	if (family == AF_INET)
		reader_take(&words, IPV4_MAPPED_OFFSET);
	while (words.left > 0)
		buffer_printf(text, "%08X", reader_u32(&words));
}

static void put_bytes(struct buffer *text, const struct ip_address *address)
{
	for (size_t i = 0; i < sizeof(address->bytes); i++)
		buffer_printf(text, "%02x", address->bytes[i]);
}

static void put_sockets(struct buffer *text, int family, int protocol)
{
	int width = family == AF_INET ? (int)sizeof("00000000:0000") - 1
				      : (int)sizeof(struct in6_addr) * 2 + (int)sizeof("0000");
	struct socket_summary summary;
	unsigned line = 0;

	buffer_printf(
		text,
		"  sl  %-*s %-*s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n",
		width, "local_address", width,
		family == AF_INET ? "rem_address" : "remote_address");
	list_for_each(struct socket, socket, &all_sockets, member) {
		if (socket->family != family || inet_of(socket)->protocol != protocol ||
		    !report_socket(socket, &summary))
			continue;

		const struct inet_socket *inet = inet_of(socket);
		buffer_printf(text, "%4u: ", line++);
		put_words(text, family, &inet->local.address);
		buffer_printf(text, ":%04X ", inet->local.port);
		put_words(text, family, &inet->remote.address);
		buffer_printf(text,
			      ":%04X %02X %08zX:%08zX 00:00000000 00000000 %5u %8d %" PRIu64
			      " 1 0000000000000000 %s\n",
			      inet->remote.port, summary.state,
			      socket->listening ? 0 : summary.unsent, summary.unread, inet->owner,
			      0, socket_inode(socket),
			      protocol == IPPROTO_TCP ? "100 0 0 10 0" : "0");
	}
}

static void put_unix_name(struct buffer *text, const struct socket_address *name)
{
	size_t size = name->size - (name->local.sun_path[0] != '\0');

	buffer_add_text(text, " ");
	for (size_t i = offsetof(struct sockaddr_un, sun_path); i < size; i++)
		buffer_add(text, name->bytes[i] ? &name->bytes[i] : "@", 1);
}

static int show_unix(const struct synth_node *node UNUSED, struct task *task UNUSED,
		     struct buffer *text)
{
	buffer_add_text(text, "Num       RefCount Protocol Flags    Type St Inode Path\n");
	list_for_each(struct socket, socket, &all_sockets, member) {
		if (socket->family != AF_UNIX)
			continue;
		buffer_printf(text, "0000000000000000: %08X 00000000 %08X %04X %02X %5" PRIu64,
			      socket->references + 1, socket->listening ? UNIX_ACCEPTS : 0,
			      socket->type,
			      unix_of(socket)->peer ? UNIX_CONNECTED : UNIX_UNCONNECTED,
			      socket_inode(socket));
		if (unix_of(socket)->name.size > 0)
			put_unix_name(text, &unix_of(socket)->name);
		buffer_add_text(text, "\n");
	}
	return 0;
}

static void put_traffic(struct buffer *text, const struct interface_traffic *traffic)
{
	buffer_printf(text, " %7" PRIu64 " %7" PRIu64 " %4" PRIu64 " %4" PRIu64, traffic->bytes,
		      traffic->packets, traffic->errors, traffic->dropped);
	buffer_add_text(text, "    0     0          0         0");
}

static int show_dev(const struct synth_node *node UNUSED, struct task *task UNUSED,
		    struct buffer *text)
{
	buffer_add_text(text, "Inter-|   Receive                                                |"
			      "  Transmit\n"
			      " face |bytes    packets errs drop fifo frame compressed multicast|"
			      "bytes    packets errs drop fifo colls carrier compressed\n");
	list_for_each(struct interface, interface, &all_interfaces, member) {
		buffer_printf(text, "%6s:", interface->config.name);
		put_traffic(text, &interface->received);
		put_traffic(text, &interface->sent);
		buffer_add_text(text, "\n");
	}
	return 0;
}

static int show_if_inet6(const struct synth_node *node UNUSED, struct task *task UNUSED,
			 struct buffer *text)
{
	list_for_each(struct interface, interface, &all_interfaces, member) {
		for (uint32_t i = 0; i < interface->config.address_count; i++) {
			const struct interface_address *own = &interface->config.addresses[i];
			uint8_t scope = address_scope(&own->address);

			if (ip_is_v4(&own->address))
				continue;
			put_bytes(text, &own->address);
			buffer_printf(text, " %02x %02x %02x %02x %8s\n", interface->config.index,
				      own->prefix_length,
				      (scope == RT_SCOPE_HOST ? V6_SCOPE_HOST : 0) |
					      (scope == RT_SCOPE_LINK ? V6_SCOPE_LINK : 0),
				      IFA_F_PERMANENT, interface->config.name);
		}
	}
	return 0;
}

static void put_route(struct buffer *text, const char *name, const struct interface_route *entry)
{
	unsigned flags = RTF_UP | (ip_is_unspecified(&entry->gateway) ? 0 : RTF_GATEWAY);
	struct ip_address mask = prefix_netmask(&entry->destination, entry->prefix_length);

	if (!ip_is_v4(&entry->destination)) {
		put_bytes(text, &entry->destination);
		buffer_printf(text, " %02x %032x 00 ", entry->prefix_length, 0);
		put_bytes(text, &entry->gateway);
		buffer_printf(text, " %08x 00000001 00000000 %08x %8s\n", V6_ROUTE_METRIC, flags,
			      name);
		return;
	}
	buffer_printf(text, "%s\t", name);
	put_words(text, AF_INET, &entry->destination);
	buffer_add_text(text, "\t");
	put_words(text, AF_INET, &entry->gateway);
	buffer_printf(text, "\t%04X\t0\t0\t0\t", flags);
	put_words(text, AF_INET, &mask);
	buffer_add_text(text, "\t0\t0\t0\n");
}

static void put_routes(struct buffer *text, int family)
{
	list_for_each(struct interface, interface, &all_interfaces, member)
		for (uint32_t i = 0; i < interface->config.route_count; i++)
			if (ip_family(&interface->config.routes[i].destination) == family)
				put_route(text, interface->config.name,
					  &interface->config.routes[i]);
}

static int show_route(const struct synth_node *node UNUSED, struct task *task UNUSED,
		      struct buffer *text)
{
	buffer_add_text(text,
			"Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU"
			"\tWindow\tIRTT\n");
	put_routes(text, AF_INET);
	return 0;
}

static int show_ipv6_route(const struct synth_node *node UNUSED, struct task *task UNUSED,
			   struct buffer *text)
{
	put_routes(text, AF_INET6);
	return 0;
}

/* Only the packet link has packets to count. Both families share its counters. */
static int show_snmp(const struct synth_node *node UNUSED, struct task *task UNUSED,
		     struct buffer *text)
{
	const struct packet_counters *count = &packet_counters;
	const struct {
		const char *layer, *names;
		uint64_t values[8];
	} lines[] = {
		{ "Ip",
		  "InReceives InHdrErrors InAddrErrors InUnknownProtos OutRequests ReasmOKs ReasmFails "
		  "FragCreates",
		  { count->ip_received, count->ip_malformed, count->ip_not_ours,
		    count->ip_unknown_protocol, count->ip_sent, count->reassembled,
		    count->reassembly_failed, count->fragments_sent } },
		{ "Icmp",
		  "InMsgs InErrors OutMsgs",
		  { count->icmp_received, count->icmp_malformed, count->icmp_sent } },
		{ "Tcp",
		  "ActiveOpens PassiveOpens InSegs OutSegs RetransSegs InErrs OutRsts",
		  { count->tcp_opened, count->tcp_accepted, count->tcp_received, count->tcp_sent,
		    count->tcp_retransmitted, count->tcp_malformed, count->tcp_resets_sent } },
		{ "Udp",
		  "InDatagrams NoPorts InErrors OutDatagrams",
		  { count->udp_received, count->udp_no_port, count->udp_malformed,
		    count->udp_sent } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		const uint64_t *value = lines[i].values;

		buffer_printf(text, "%s: %s\n%s:", lines[i].layer, lines[i].names, lines[i].layer);
		for (const char *name = lines[i].names; name; name = strchr(name + 1, ' '))
			buffer_printf(text, " %" PRIu64, *value++);
		buffer_add_text(text, "\n");
	}
	return 0;
}

static int show_sockstat(const struct synth_node *node UNUSED, struct task *task UNUSED,
			 struct buffer *text)
{
	unsigned all = 0;
	unsigned tcp = 0;
	unsigned udp = 0;

	list_for_each(struct socket, socket, &all_sockets, member) {
		all++;
		tcp += socket->family != AF_NETLINK && socket->protocol == IPPROTO_TCP;
		udp += socket->family != AF_NETLINK && socket->protocol == IPPROTO_UDP;
	}
	buffer_printf(text, "sockets: used %u\nTCP: inuse %u orphan 0 tw 0 alloc %u mem 0\n", all,
		      tcp, tcp);
	buffer_printf(text, "UDP: inuse %u mem 0\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n", udp);
	return 0;
}

static int show_v4(const struct synth_node *node, struct task *task UNUSED, struct buffer *text)
{
	put_sockets(text, AF_INET, (int)node->entry->arg);
	return 0;
}

static int show_v6(const struct synth_node *node, struct task *task UNUSED, struct buffer *text)
{
	put_sockets(text, AF_INET6, (int)node->entry->arg);
	return 0;
}

#define READABLE (S_IFREG | 0444)

const struct synth_entry net_proc_entries[] = {
	{ "dev", READABLE, .show = show_dev },
	{ "icmp", READABLE, IPPROTO_ICMP, .show = show_v4 },
	{ "icmp6", READABLE, IPPROTO_ICMP, .show = show_v6 },
	{ "if_inet6", READABLE, .show = show_if_inet6 },
	{ "ipv6_route", READABLE, .show = show_ipv6_route },
	{ "raw", READABLE, IPPROTO_RAW, .show = show_v4 },
	{ "raw6", READABLE, IPPROTO_RAW, .show = show_v6 },
	{ "route", READABLE, .show = show_route },
	{ "snmp", READABLE, .show = show_snmp },
	{ "sockstat", READABLE, .show = show_sockstat },
	{ "tcp", READABLE, IPPROTO_TCP, .show = show_v4 },
	{ "tcp6", READABLE, IPPROTO_TCP, .show = show_v6 },
	{ "udp", READABLE, IPPROTO_UDP, .show = show_v4 },
	{ "udp6", READABLE, IPPROTO_UDP, .show = show_v6 },
	{ "unix", READABLE, .show = show_unix },
	{ 0 },
};
