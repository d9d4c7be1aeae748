#include "base/checksum.h"

#define HALF_BITS 16

uint64_t checksum_add(uint64_t sum, const void *bytes, size_t size)
{
	const uint8_t *next = bytes;
	uint32_t word;

	for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		sum += word;
	}
	word = 0;
	if (size > 0)
		memcpy(&word, next, size);
	return sum + word;
}

uint64_t checksum_pseudo(const struct ip_address *source, const struct ip_address *destination,
			 int protocol, size_t size)
{
	uint64_t sum = (uint64_t)htons((uint16_t)protocol) + htonl((uint32_t)size);

	sum = checksum_add(sum, ip_wire_bytes(source), ip_wire_size(source));
	return checksum_add(sum, ip_wire_bytes(destination), ip_wire_size(destination));
}

uint16_t checksum_fold(uint64_t sum)
{
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> HALF_BITS);
	return (uint16_t)sum;
}
