/* Frames that wait for the warden.
 *
 * The host drops a frame to a peer that the warden has not admitted (src/relay/fence.h), and says
 * so at once. The frame is then held, with all that follow it to that peer, while the warden is
 * asked; and is sent once more, whatever the answer. So the sentry need not know who is admitted,
 * and the warden may forget. A full queue on the host looks the same, and loses nothing by the
 * delay. */
#include "net/link/packet.h"

#define HELD_BYTES_MAX MIB
#define HELD_FRAMES_MAX 2048

static struct list held = LIST_INIT(held); /* the oldest first */
static size_t held_bytes, held_count;

static bool is_same(const struct frame_peer *a, const struct frame_peer *b)
{
	return a->protocol == b->protocol && ip_endpoint_equal(&a->endpoint, &b->endpoint);
}

bool admission_is_pending(const struct frame_peer *peer)
{
	list_for_each(struct frame_copy, copy, &held, member)
		if (is_same(&copy->frame.peer, peer))
			return true;
	return false;
}

bool admission_await(struct interface *interface, const uint8_t mac[static ETH_ALEN],
		     const struct frame *frame)
{
	size_t size = frame_size_of(frame);

	if (!frame->peer.protocol || held_count == HELD_FRAMES_MAX ||
	    held_bytes + size > HELD_BYTES_MAX)
		return false;
	if (!admission_is_pending(&frame->peer) &&
	    gate_ask_admission(frame->peer.protocol, &frame->peer.endpoint) < 0)
		return false;

	struct frame_copy *copy = frame_copy_new(frame, &held);
	if (!copy)
		return false;
	copy->interface = interface;
	memcpy(copy->mac, mac, ETH_ALEN);
	held_bytes += size;
	held_count++;
	return true;
}

static void release(struct frame_copy *copy)
{
	held_bytes -= frame_size_of(&copy->frame);
	held_count--;
	frame_copy_free(copy);
}

void link_admitted(int protocol, const struct ip_endpoint *peer)
{
	list_for_each_safe(struct frame_copy, copy, &held, member) {
		if (!is_same(&copy->frame.peer, &(struct frame_peer){ protocol, *peer }))
			continue;
		if (ethernet_send(copy->interface, copy->mac, &copy->frame) < 0)
			copy->interface->sent.dropped++;
		release(copy);
	}
}

void admissions_forget(const struct interface *interface)
{
	list_for_each_safe(struct frame_copy, copy, &held, member)
		if (copy->interface == interface)
			release(copy);
}

size_t link_count_held(void)
{
	return held_bytes;
}
