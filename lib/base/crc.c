#include "base/crc.h"

#include "base/cpu.h"

#include <limits.h>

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

uint32_t crc32c(const char *bytes, size_t size)
{
	return cpu_has_crc32c() ? cpu_crc32c(bytes, size) : crc32c_portable(bytes, size);
}
