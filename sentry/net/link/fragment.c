/* Reassembly, for both families.
 *
 * Each packet in progress has a buffer of the largest size and a map of the 8-byte units that have
 * come. A repeated fragment is ignored, and any other overlap discards the packet (RFC 5722). Few
 * are kept at once; the oldest makes way. */
#include <limits.h>

#include "base/timer.h"
#include "kernel/charge.h"
#include "net/link/packet.h"

#define ASSEMBLIES_MAX 32
#define ASSEMBLY_LIFETIME (30 * NS_PER_SECOND)
#define UNITS_MAX (IP_PACKET_MAX / FRAGMENT_UNIT + 1)

struct assembly {
	struct list member;
	struct timer timer;
	struct ip_address source, destination;
	int protocol;
	uint32_t id;
	size_t received, furthest;
	bool has_last;
	uint8_t present[UNITS_MAX / CHAR_BIT];
	uint8_t bytes[IP_PACKET_MAX];
};

static struct list assemblies = LIST_INIT(assemblies);

static void assembly_free(struct assembly *assembly)
{
	list_remove(&assembly->member);
	timer_cancel(&assembly->timer);
	charged_free(assembly);
}

static void discard(struct timer *timer)
{
	packet_counters.reassembly_failed++;
	assembly_free(container_of(timer, struct assembly, timer));
}

static struct assembly *assembly_for(const struct packet *packet)
{
	size_t count = 0;

	list_for_each(struct assembly, assembly, &assemblies, member) {
		if (assembly->id == packet->fragment_id && assembly->protocol == packet->protocol &&
		    ip_equal(&assembly->source, &packet->source) &&
		    ip_equal(&assembly->destination, &packet->destination))
			return assembly;
		count++;
	}
	if (count == ASSEMBLIES_MAX)
		discard(&list_first(&assemblies, struct assembly, member)->timer);

	struct assembly *assembly = charged_alloc(sizeof(*assembly));
	if (!assembly)
		return NULL;
	assembly->source = packet->source;
	assembly->destination = packet->destination;
	assembly->protocol = packet->protocol;
	assembly->id = packet->fragment_id;
	list_append(&assemblies, &assembly->member);
	timer_arm(&assembly->timer, clock_now() + ASSEMBLY_LIFETIME, discard);
	return assembly;
}

/* Returns false if the fragment contradicts those before it. */
static bool place(struct assembly *assembly, const struct packet *packet)
{
	size_t end = packet->fragment_offset + packet->payload.left;
	size_t first = packet->fragment_offset / FRAGMENT_UNIT;
	size_t last = (end - 1) / FRAGMENT_UNIT;
	size_t repeated = 0;

	if ((assembly->has_last && end > assembly->furthest) ||
	    (!packet->more_fragments && end < assembly->furthest))
		return false;
	for (size_t unit = first; unit <= last; unit++) {
		repeated += isset(assembly->present, unit) != 0;
		setbit(assembly->present, unit);
	}
	if (repeated > 0)
		return repeated == last - first + 1;

	memcpy(assembly->bytes + packet->fragment_offset, packet->payload.next,
	       packet->payload.left);
	assembly->received += packet->payload.left;
	assembly->furthest = MAX(assembly->furthest, end);
	assembly->has_last |= !packet->more_fragments;
	return true;
}

void fragment_input(const struct packet *packet)
{
	size_t size = packet->payload.left;

	if (size == 0 || packet->fragment_offset + size > IP_PACKET_MAX ||
	    (packet->more_fragments && size % FRAGMENT_UNIT != 0)) {
		packet_counters.ip_malformed++;
		return;
	}

	struct assembly *assembly = assembly_for(packet);
	if (!assembly)
		return;
	if (!place(assembly, packet)) {
		discard(&assembly->timer);
		return;
	}
	if (!assembly->has_last || assembly->received < assembly->furthest)
		return;

	struct packet whole = *packet;
	whole.payload = reader_of(assembly->bytes, assembly->furthest);
	whole.checksum_trusted = false;
	whole.segment_size = 0;
	packet_counters.reassembled++;
	ip_deliver(&whole);
	assembly_free(assembly);
}
