/* ARP for IPv4 over Ethernet (RFC 826). */
#include <net/if_arp.h>

#include "net/link/packet.h"

struct arp_message {
	struct arphdr header;
	uint8_t sender_mac[ETH_ALEN], sender[IPV4_ADDRESS_SIZE];
	uint8_t target_mac[ETH_ALEN], target[IPV4_ADDRESS_SIZE];
};

static struct arphdr header_for(uint16_t operation)
{
	return (struct arphdr){ htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN, IPV4_ADDRESS_SIZE,
				htons(operation) };
}

/* A reply to `mac`, or without one a request to all. */
static void arp_send(struct interface *interface, const struct ip_address *sender,
		     const struct ip_address *target, const uint8_t *mac)
{
	static const uint8_t everyone[ETH_ALEN] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
	struct arp_message message = { .header = header_for(mac ? ARPOP_REPLY : ARPOP_REQUEST) };
	struct frame frame = { .ethertype = ETH_P_ARP, .parts = { { &message, sizeof(message) } } };

	memcpy(message.sender_mac, interface->config.mac, ETH_ALEN);
	memcpy(message.sender, ip_wire_bytes(sender), IPV4_ADDRESS_SIZE);
	memcpy(message.target, ip_wire_bytes(target), IPV4_ADDRESS_SIZE);
	if (mac)
		memcpy(message.target_mac, mac, ETH_ALEN);
	ethernet_output(interface, mac ?: everyone, &frame);
}

void arp_solicit(struct interface *interface, const struct ip_address *target)
{
	struct route route;

	if (route_find(target, &route) == 0)
		arp_send(interface, &route.source, target, NULL);
}

void arp_input(struct interface *interface, struct reader bytes)
{
	struct arphdr expected = header_for(0);
	struct arp_message message;

	if (!reader_copy(&bytes, &message, sizeof(message)) ||
	    memcmp(&message.header, &expected, offsetof(struct arphdr, ar_op)) != 0) {
		interface->received.errors++;
		return;
	}

	struct ip_address sender = ip_from_wire(AF_INET, message.sender);
	struct ip_address target = ip_from_wire(AF_INET, message.target);
	bool asks_for_us = ntohs(message.header.ar_op) == ARPOP_REQUEST &&
			   interface_owning(&target) == interface;

	if (interface_owning(&sender))
		return;
	if (!ip_is_unspecified(&sender))
		neighbour_learn(interface, &sender, message.sender_mac, asks_for_us);
	if (asks_for_us)
		arp_send(interface, &target, &sender, message.sender_mac);
}
