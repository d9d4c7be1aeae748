#include "platform/native.h"

#include <cpuid.h>

/* The C library keeps the kernel's value to itself. CPUID is slow in a virtual machine. */
uint64_t native_hwcap(void)
{
	static unsigned features;
	unsigned unused[3];

	if (!features)
		__cpuid(1, unused[0], unused[1], unused[2], features);
	return features;
}
