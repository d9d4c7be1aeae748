#include "platform/native.h"

#include "platform/encoding.h"

#include <cpuid.h>
#include <string.h>

/* The C library keeps the kernel's value to itself. CPUID is slow in a virtual machine. */
uint64_t native_hwcap(void)
{
	static unsigned features;
	unsigned unused[3];

	if (!features)
		__cpuid(1, unused[0], unused[1], unused[2], features);
	return features;
}

void native_write_far_jump(unsigned char *code, uint64_t target)
{
	static const unsigned char jump_by_next_word[] = { 0xff, 0x25, 0, 0, 0, 0 };

	memcpy(mempcpy(code, jump_by_next_word, sizeof(jump_by_next_word)), &target,
	       sizeof(target));
}

void native_write_near_jump(unsigned char *code, const unsigned char *target)
{
	int32_t distance = (int32_t)(target - (code + JUMP_SIZE));

	code[0] = JUMP;
	memcpy(code + 1, &distance, sizeof(distance));
}
