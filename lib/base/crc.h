/* CRC-32C, the checksum of a line of the audit log and of a record of a store. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint32_t crc32c(const char *bytes, size_t size);

/* What crc32c() falls back on where the processor has no instruction for it. */
uint32_t crc32c_portable(const char *bytes, size_t size);
