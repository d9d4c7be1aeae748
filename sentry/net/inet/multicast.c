#include "net/inet/multicast.h"

#include <errno.h>

#include "kernel/snapshot.h"
#include "net/link/interface.h"

static size_t position_of(const struct memberships *joined, const struct ip_address *group)
{
	size_t position = 0;

	while (position < joined->count && !ip_equal(&joined->groups[position], group))
		position++;
	return position;
}

bool memberships_include(const struct memberships *joined, const struct ip_address *group)
{
	return position_of(joined, group) < joined->count;
}

/* Programs join once for each interface, so a group may be listed several times. */
static int change(struct memberships *joined, bool join, struct ip_address group, uint32_t index)
{
	size_t position = position_of(joined, &group);

	if (!ip_is_multicast(&group))
		return -EINVAL;
	if (index && !interface_by_index(index))
		return -ENODEV;
	if (join ? joined->count == MEMBERSHIPS_MAX : position == joined->count)
		return join ? -ENOBUFS : -EADDRNOTAVAIL;
	if (join)
		joined->groups[joined->count++] = group;
	else
		joined->groups[position] = joined->groups[--joined->count];
	return 0;
}

int memberships_set_option(struct memberships *joined, int level, int name, struct reader value)
{
	int family = level == SOL_IP ? AF_INET : AF_INET6;
	union {
		struct ip_mreq v4;
		struct ipv6_mreq v6;
		struct group_req any;
	} request;

	if (name == MCAST_JOIN_GROUP || name == MCAST_LEAVE_GROUP) {
		if (!reader_copy(&value, &request, sizeof(request.any)) ||
		    request.any.gr_group.ss_family != family)
			return -EINVAL;
		return change(
			joined, name == MCAST_JOIN_GROUP,
			ip_endpoint_from_sockaddr((const void *)&request.any.gr_group).address,
			request.any.gr_interface);
	}

	bool join = name == (level == SOL_IP ? IP_ADD_MEMBERSHIP : IPV6_JOIN_GROUP);
	if (!join && name != (level == SOL_IP ? IP_DROP_MEMBERSHIP : IPV6_LEAVE_GROUP))
		return -ENOPROTOOPT;
	if (!reader_copy(&value, &request,
			 level == SOL_IP ? sizeof(request.v4) : sizeof(request.v6)))
		return -EINVAL;

	/* Both requests begin with the group. */
	return change(joined, join, ip_from_wire(family, &request),
		      level == SOL_IP ? 0 : request.v6.ipv6mr_interface);
}

void memberships_snapshot(struct snapshot *snapshot, struct memberships *joined)
{
	joined->count = snapshot_count(snapshot, joined->count, MEMBERSHIPS_MAX);
	snapshot_bytes(snapshot, joined->groups, joined->count * sizeof(joined->groups[0]));
}
