/* The host's side of the packet link: reading a container's interfaces, and handing their traffic
 * to the sentry.
 *
 * Every function works on the calling thread's network namespace, which must be the container's. */
#pragma once

#include "base/error.h"
#include "protocol/interface.h"

/* Describes the Ethernet interfaces that are up and have an address. Changes nothing, so it serves
 * the relay link too. A count of 0 means that the namespace has no way out. */
int packet_survey(struct interface_set *set, struct error *error);

/* Reserves the namespace for this sandbox's packet link. Gives -EBUSY if another sandbox holds it:
 * the relay link still works there. Needs CAP_NET_ADMIN and CAP_NET_RAW over the namespace. */
int packet_claim(struct error *error);

/* Puts back the namespace's settings. The claim and the fence stay. */
void packet_restore(void);

/* Only for when the sentry has gone, or has had no packet socket. Safe in any namespace. */
void packet_unclaim(void);

/* Stops the host's stack from answering on the interface, and returns a packet socket for it.
 * Addresses and routes stay in place, and the warden's own outgoing sockets in the namespace keep
 * working. */
int packet_take_over(const struct interface_config *interface, struct error *error);

/* Call when the addresses of an interface that was taken over have changed. */
int packet_follow(const struct interface_config *interface, struct error *error);

/* Gives the interface back to the host's stack. If this never runs, a later take-over of the same
 * namespace still works. */
void packet_hand_back(const struct interface_config *interface);
