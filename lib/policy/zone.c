#include "policy/zone.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "base/macro.h"

#define RANGE_V4(a, b, c, bits)                                     \
	{                                                           \
		IPV4_ADDRESS(a, b, c, 0), IPV4_MAPPED_BITS + (bits) \
	}

const struct ip_address zone_host_alias = IPV4_ADDRESS(192, 0, 0, 254);

static const struct ip_range internal_ranges[] = {
	RANGE_V4(0, 0, 0, 8), /* "this network": Linux takes 0.0.0.0 for the loopback */
	RANGE_V4(10, 0, 0, 8),
	RANGE_V4(100, 64, 0, 10), /* carrier-grade NAT */
	RANGE_V4(127, 0, 0, 8),
	RANGE_V4(169, 254, 0, 16),
	RANGE_V4(172, 16, 0, 12),
	RANGE_V4(192, 0, 0, 24), /* protocol assignments */
	RANGE_V4(192, 168, 0, 16),
	RANGE_V4(224, 0, 0, 3), /* multicast, reserved and broadcast */
	{ { { 0 } }, 96 }, /* ::, ::1 and the obsolete IPv4-compatible form */
	{ { { 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01 } }, 48 }, /* NAT64 for local use */
	{ { { 0xfc } }, 7 }, /* unique local */
	{ { { 0xfe, 0x80 } }, 9 }, /* link-local and site-local */
	{ { { 0xff } }, 8 }, /* multicast */
};

static const struct ip_address metadata_addresses[] = {
	IPV4_ADDRESS(169, 254, 169, 254), /* most clouds */
	IPV4_ADDRESS(169, 254, 170, 2), /* AWS task credentials */
	IPV4_ADDRESS(169, 254, 170, 23), /* AWS pod identity */
	IPV4_ADDRESS(169, 254, 0, 23), /* Tencent */
	IPV4_ADDRESS(169, 254, 42, 42), /* Scaleway */
	IPV4_ADDRESS(100, 100, 100, 200), /* Alibaba */
	IPV4_ADDRESS(168, 63, 129, 16), /* Azure wire server */
	IPV4_ADDRESS(192, 0, 0, 192), /* Oracle */
	{ { 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54 } }, /* AWS */
	{ { 0xfd, 0x00, 0x0e, 0xc2, [15] = 0x23 } }, /* AWS pod identity */
	{ { 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54 } }, /* Google */
	{ { 0xfd, 0x00, 0x00, 0x42, [15] = 0x42 } }, /* Scaleway */
	{ { 0xfe, 0x80, [12] = 0xa9, 0xfe, 0xa9, 0xfe } }, /* OpenStack */
};

static const char *const metadata_names[] = { "metadata.google.internal", "metadata.goog" };

/* An IPv6 prefix whose addresses carry an IPv4 address. */
static const struct carrier {
	struct ip_range range;
	uint8_t offset;
	uint8_t mask; /* Teredo inverts the bits */
} carriers[] = {
	{ { { { 0 } }, 96 }, IPV4_MAPPED_OFFSET, 0 }, /* compatible */
	{ { { { [8] = 0xff, 0xff } }, 96 }, IPV4_MAPPED_OFFSET, 0 }, /* translated */
	{ { { { 0x00, 0x64, 0xff, 0x9b } }, 47 }, IPV4_MAPPED_OFFSET, 0 }, /* NAT64 */
	{ { { { 0x20, 0x02 } }, 16 }, 2, 0 }, /* 6to4 */
	{ { { { 0x20, 0x01 } }, 32 }, IPV4_MAPPED_OFFSET, 0xff }, /* Teredo */
};

static const struct carrier *carrier_of(const struct ip_address *address)
{
	for (size_t i = 0; i < ARRAY_SIZE(carriers); i++)
		if (ip_range_contains(&carriers[i].range, address))
			return &carriers[i];
	return NULL;
}

/* The IPv4 range that all of `range` leads to, or `range` itself if there is none. */
static struct ip_range range_unwrap(const struct ip_range *range)
{
	const struct carrier *carrier = carrier_of(&range->base);
	uint8_t v4[IPV4_ADDRESS_SIZE];

	if (!carrier || range->prefix < carrier->offset * 8)
		return *range;
	for (size_t i = 0; i < IPV4_ADDRESS_SIZE; i++)
		v4[i] = range->base.bytes[carrier->offset + i] ^ carrier->mask;

	int prefix = IPV4_MAPPED_BITS + range->prefix - carrier->offset * 8;
	return (struct ip_range){ ip_from_wire(AF_INET, v4),
				  (uint8_t)(prefix < IP_ADDRESS_BITS ? prefix : IP_ADDRESS_BITS) };
}

struct ip_address zone_unwrap(const struct ip_address *address)
{
	return range_unwrap(&(struct ip_range){ *address, IP_ADDRESS_BITS }).base;
}

static bool is_one_of(const struct ip_range *range, const struct ip_address *addresses,
		      size_t count)
{
	for (size_t i = 0; i < count && range->prefix == IP_ADDRESS_BITS; i++)
		if (ip_equal(&range->base, &addresses[i]))
			return true;
	return false;
}

static bool range_is_internal(const struct zone_host *host, const struct ip_range *range)
{
	struct ip_range carried = range_unwrap(range);

	for (size_t i = 0; i < ARRAY_SIZE(internal_ranges); i++)
		if (ip_range_covers(&internal_ranges[i], range) ||
		    ip_range_covers(&internal_ranges[i], &carried))
			return true;
	return is_one_of(range, host->addresses, host->count) ||
	       is_one_of(&carried, host->addresses, host->count);
}

bool zone_range_is_metadata(const struct ip_range *range)
{
	struct ip_range carried = range_unwrap(range);

	return is_one_of(&carried, metadata_addresses, ARRAY_SIZE(metadata_addresses));
}

void zone_for_each_metadata(void (*visit)(const struct ip_address *value,
					  const struct ip_address *mask, void *context),
			    void *context)
{
	struct ip_address exact;

	memset(&exact, UINT8_MAX, sizeof(exact));
	for (size_t i = 0; i < ARRAY_SIZE(metadata_addresses); i++) {
		const struct ip_address *address = &metadata_addresses[i];

		visit(address, &exact, context);
		for (size_t j = 0; j < ARRAY_SIZE(carriers) && ip_is_v4(address); j++) {
			const struct carrier *carrier = &carriers[j];
			struct ip_address value = carrier->range.base;
			struct ip_address mask = ip_mask(&exact, carrier->range.prefix);

			for (size_t k = 0; k < IPV4_ADDRESS_SIZE; k++) {
				value.bytes[carrier->offset + k] =
					ip_wire_bytes(address)[k] ^ carrier->mask;
				mask.bytes[carrier->offset + k] = UINT8_MAX;
			}
			visit(&value, &mask, context);
		}
	}
}

bool zone_name_is_metadata(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(metadata_names); i++)
		if (strcmp(name, metadata_names[i]) == 0)
			return true;
	return false;
}

enum zone zone_of(const struct zone_host *host, const struct ip_address *address)
{
	struct ip_range single = { *address, IP_ADDRESS_BITS };

	if (zone_range_is_metadata(&single))
		return ZONE_METADATA;
	return range_is_internal(host, &single) ? ZONE_INTERNAL : ZONE_PUBLIC;
}

bool zone_opened_by(const struct zone_host *host, const struct ip_range *range,
		    const struct ip_address *address)
{
	return ip_range_contains(range, address) && range_is_internal(host, range);
}

int zone_host_add(struct zone_host *host, const struct ip_address *address)
{
	struct ip_address *grown = reallocarray(host->addresses, host->count + 1, sizeof(*grown));

	if (!grown)
		return -ENOMEM;
	grown[host->count++] = *address;
	host->addresses = grown;
	return 0;
}

int zone_host_load(struct zone_host *host)
{
	struct zone_host found = { 0 };
	struct ifaddrs *all;
	int result = 0;

	if (getifaddrs(&all) < 0)
		return -errno;
	for (const struct ifaddrs *one = all; one && !result; one = one->ifa_next) {
		const union ip_sockaddr *address = (const void *)one->ifa_addr;

		if (address &&
		    (address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6)) {
			struct ip_endpoint own = ip_endpoint_from_sockaddr(address);

			result = zone_host_add(&found, &own.address);
		}
	}
	freeifaddrs(all);
	zone_host_fini(result ? &found : host);
	if (!result)
		*host = found;
	return result;
}

void zone_host_fini(struct zone_host *host)
{
	free(host->addresses);
	*host = (struct zone_host){ 0 };
}
