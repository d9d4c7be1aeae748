#include "audit/crc.h"

#include <limits.h>
#include <nmmintrin.h>
#include <string.h>

#define POLYNOMIAL_REVERSED 0x82f63b78

uint32_t crc32c_portable(const char *bytes, size_t size)
{
	uint32_t crc = UINT32_MAX;

	for (size_t i = 0; i < size; i++) {
		crc ^= (uint8_t)bytes[i];
		for (int bit = 0; bit < CHAR_BIT; bit++)
			crc = (crc >> 1) ^ (crc & 1 ? POLYNOMIAL_REVERSED : 0);
	}
	return ~crc;
}

__attribute__((target("sse4.2"))) static uint32_t crc32c_sse(const char *bytes, size_t size)
{
	uint64_t crc = UINT32_MAX;
	uint64_t word;

	for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		crc = _mm_crc32_u64(crc, word);
	}
	for (size_t i = 0; i < size; i++)
		crc = _mm_crc32_u8(crc, bytes[i]);
	return ~crc;
}

uint32_t crc32c(const char *bytes, size_t size)
{
	return __builtin_cpu_supports("sse4.2") ? crc32c_sse(bytes, size)
						: crc32c_portable(bytes, size);
}
