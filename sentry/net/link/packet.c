/* The packet link, as the gate sees it. packet.h has the map of its layers. */
#include "net/link/packet.h"

#include "net/link/shaper.h"

struct packet_counters packet_counters;

static int packet_send(const struct datagram *datagram, struct task *task UNUSED)
{
	/* Over the limit, a datagram is lost as it would be at a full queue. */
	if (!shaper_allows(SHAPER_OUT))
		return 0;
	shaper_spend(SHAPER_OUT, datagram->size);
	return datagram->protocol == IPPROTO_UDP ? udp_output(datagram) : icmp_send_echo(datagram);
}

const struct link packet_link = {
	.name = "packet",
	.connect = tcp_connect,
	.send = packet_send,
};
