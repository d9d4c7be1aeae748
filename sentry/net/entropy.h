/* Unpredictable numbers, for sequence numbers and ports. */
#pragma once

#include <stdint.h>

uint32_t entropy_u32(void);
