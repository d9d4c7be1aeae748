/* The neighbour cache, for both families.
 *
 * An entry is made when we first send to a next hop, or when it asks for us. Until it answers,
 * frames wait on the entry. An entry that has not been heard from for a while is asked again the
 * next time that it is used, and serves meanwhile. One that stays silent is dropped, and whoever
 * sent its waiting frames learns that the host is unreachable. */
#include <errno.h>

#include "base/hash.h"
#include "base/timer.h"
#include "kernel/charge.h"
#include "net/link/packet.h"

#define NEIGHBOURS_MAX 1024
#define WAITING_BYTES_MAX (256 * KIB)
#define SOLICITATIONS 3
#define SOLICIT_INTERVAL NS_PER_SECOND
#define REACHABLE_TIME (30 * NS_PER_SECOND)

struct neighbour {
	struct hash_link link;
	struct list by_age;
	struct interface *interface;
	struct ip_address address;
	uint8_t mac[ETH_ALEN];
	bool known;
	int64_t heard_at;
	int solicitations;
	struct timer timer;
	struct list waiting;
	size_t waiting_bytes;
};

static struct hash neighbours;
static struct list oldest_first = LIST_INIT(oldest_first);

static uint64_t hash_of(const struct interface *interface, const struct ip_address *address)
{
	return hash_bytes(address, sizeof(*address), interface->config.index);
}

static struct neighbour *find(const struct interface *interface, const struct ip_address *address)
{
	hash_for_each_match(struct neighbour, entry, &neighbours, link, hash_of(interface, address))
		if (entry->interface == interface && ip_equal(&entry->address, address))
			return entry;
	return NULL;
}

static void neighbour_unlink(struct neighbour *entry)
{
	hash_remove(&neighbours, &entry->link);
	list_remove(&entry->by_age);
	timer_cancel(&entry->timer);
}

static void neighbour_free(struct neighbour *entry)
{
	neighbour_unlink(entry);
	list_for_each_safe(struct frame_copy, waiting, &entry->waiting, member)
		frame_copy_free(waiting);
	charged_free(entry);
}

void neighbours_forget(const struct interface *interface)
{
	list_for_each_safe(struct neighbour, entry, &oldest_first, by_age)
		if (entry->interface == interface)
			neighbour_free(entry);
}

static struct neighbour *neighbour_new(struct interface *interface,
				       const struct ip_address *address)
{
	if (neighbours.count >= NEIGHBOURS_MAX)
		neighbour_free(list_first(&oldest_first, struct neighbour, by_age));

	struct neighbour *entry = charged_alloc(sizeof(*entry));
	if (!entry)
		return NULL;
	entry->interface = interface;
	entry->address = *address;
	list_init(&entry->waiting);
	list_append(&oldest_first, &entry->by_age);
	hash_add(&neighbours, &entry->link, hash_of(interface, address));
	return entry;
}

static void give_up(struct neighbour *entry)
{
	/* A sender that is told may send again, and must not find this entry. */
	neighbour_unlink(entry);
	list_for_each(struct frame_copy, waiting, &entry->waiting, member)
		icmp_report(reader_of(waiting->bytes, waiting->frame.parts[0].iov_len),
			    ip_family(&entry->address), -EHOSTUNREACH, 0);
	neighbour_free(entry);
}

static void solicit(struct timer *timer)
{
	struct neighbour *entry = container_of(timer, struct neighbour, timer);

	if (entry->solicitations++ == SOLICITATIONS) {
		give_up(entry);
		return;
	}
	if (ip_is_v4(&entry->address))
		arp_solicit(entry->interface, &entry->address);
	else
		ndp_solicit(entry->interface, &entry->address);
	timer_arm(timer, clock_now() + SOLICIT_INTERVAL, solicit);
}

static void hold(struct neighbour *entry, const struct frame *frame)
{
	size_t size = frame_size_of(frame);

	if (entry->waiting_bytes + size <= WAITING_BYTES_MAX &&
	    frame_copy_new(frame, &entry->waiting))
		entry->waiting_bytes += size;
	else
		entry->interface->sent.dropped++;
}

/* Fills in the address of a group, or of a neighbour that the engine has fixed. */
static bool fixed_mac(const struct interface *interface, const struct ip_address *address,
		      uint8_t mac[static ETH_ALEN])
{
	const uint8_t *low = address->bytes + IPV4_MAPPED_OFFSET;
	const uint8_t v4_group[] = { 0x01, 0x00, 0x5e, low[1] & INT8_MAX, low[2], low[3] };
	const uint8_t v6_group[] = { 0x33, 0x33, low[0], low[1], low[2], low[3] };

	if (ip_is_multicast(address))
		return memcpy(mac, ip_is_v4(address) ? v4_group : v6_group, ETH_ALEN);
	if (interface_is_broadcast(address))
		return memset(mac, UINT8_MAX, ETH_ALEN);
	for (uint32_t i = 0; i < interface->config.neighbour_count; i++)
		if (ip_equal(&interface->config.neighbours[i].address, address))
			return memcpy(mac, interface->config.neighbours[i].mac, ETH_ALEN);
	return false;
}

void neighbour_output(struct interface *interface, const struct ip_address *next_hop,
		      const struct frame *frame)
{
	uint8_t mac[ETH_ALEN];

	if (fixed_mac(interface, next_hop, mac)) {
		ethernet_output(interface, mac, frame);
		return;
	}

	struct neighbour *entry = find(interface, next_hop) ?: neighbour_new(interface, next_hop);
	if (!entry)
		return;
	if (entry->known)
		ethernet_output(interface, entry->mac, frame);
	else
		hold(entry, frame);
	if (!entry->timer.armed &&
	    (!entry->known || clock_now() - entry->heard_at > REACHABLE_TIME))
		solicit(&entry->timer);
}

void neighbour_learn(struct interface *interface, const struct ip_address *address,
		     const uint8_t mac[static ETH_ALEN], bool create)
{
	struct neighbour *entry = find(interface, address);

	if (!entry && create)
		entry = neighbour_new(interface, address);
	if (!entry)
		return;
	memcpy(entry->mac, mac, ETH_ALEN);
	entry->known = true;
	entry->heard_at = clock_now();
	entry->solicitations = 0;
	timer_cancel(&entry->timer);
	list_remove(&entry->by_age);
	list_append(&oldest_first, &entry->by_age);

	list_for_each_safe(struct frame_copy, waiting, &entry->waiting, member) {
		ethernet_output(interface, mac, &waiting->frame);
		frame_copy_free(waiting);
	}
	entry->waiting_bytes = 0;
}
