/* The fence: what holds a sentry to the egress rules on the packet link, even one that has been
 * taken over.
 *
 * The sentry's packet sockets put FENCE_MARK on each frame, and it cannot change that. A netdev
 * table of nftables drops marked frames on every device of the namespace, since a packet socket
 * may name any. On the interfaces that the sentry runs, it lets through only those that come from
 * the container's own addresses and
 *
 *	go to a peer that the warden has admitted, by the same check as on the relay link;
 *	answer a peer that has called in, which the table notes by itself; or
 *	find a neighbour, or answer one.
 *
 * The table holds no rule of the user's, so there is no second reading of them that could differ.
 * If the warden is killed the table stays, and the next sandbox in the namespace replaces it. */
#pragma once

#include "base/error.h"
#include "protocol/interface.h"

#define FENCE_TABLE "picket"
#define FENCE_MARK 0x7069636bU

/* Call these two on a thread in the container's namespace. The second fits the fence to the devices
 * that are there now. It opens only `interfaces`, which may be none. */
int fence_open(struct error *error);
int fence_follow(const struct interface_set *interfaces, struct error *error);

/* `protocol` is as in a rule. The caller has checked the rules. */
int fence_admit(int protocol, const struct ip_endpoint *peer);

/* Takes back every admission. A sound sentry asks again for the peers that it still uses. */
int fence_revoke_all(void);

/* The netlink port that news of the fence's own changes bears, or 0. */
uint32_t fence_port(void);

/* Only for when the sentry has gone. Safe in any state. */
void fence_close(void);
