/* The Internet checksum (RFC 1071). Sums and results are in network order. */
#pragma once

#include "base/ip.h"

/* Every run of bytes but the last must have an even size. */
uint64_t checksum_add(uint64_t sum, const void *bytes, size_t size);

/* The sum of the pseudo-header that TCP, UDP and ICMPv6 cover. */
uint64_t checksum_pseudo(const struct ip_address *source, const struct ip_address *destination,
			 int protocol, size_t size);

uint16_t checksum_fold(uint64_t sum);

/* The value for a header; 0 when the sum covered a correct one. */
static inline uint16_t checksum_finish(uint64_t sum)
{
	return (uint16_t)~checksum_fold(sum);
}
