/* The multicast groups that a UDP socket has joined. Membership is the sandbox's own affair: it is
 * never announced on a link, and takes no account of interfaces or sources. */
#pragma once

#include "base/buffer.h"
#include "base/ip.h"

/* Linux's net.ipv4.igmp_max_memberships. */
#define MEMBERSHIPS_MAX 20

struct snapshot;

struct memberships {
	size_t count;
	struct ip_address groups[MEMBERSHIPS_MAX];
};

/* Serves the options that join and leave, and gives -ENOPROTOOPT for any other. */
int memberships_set_option(struct memberships *joined, int level, int name, struct reader value);

bool memberships_include(const struct memberships *joined, const struct ip_address *group);
void memberships_snapshot(struct snapshot *snapshot, struct memberships *joined);
