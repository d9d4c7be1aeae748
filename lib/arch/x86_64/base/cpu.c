#include "base/cpu.h"

#include <nmmintrin.h>
#include <string.h>

enum {
	SAVED_REGISTERS = 6,
	CACHE_LINE = 64,
};

__asm__(".text\n"
	".globl cpu_switch_stack\n"
	".hidden cpu_switch_stack\n"
	".type cpu_switch_stack, @function\n"
	"cpu_switch_stack:\n"
	"	push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	"	mov %rsp, (%rdi)\n"
	"	mov %rsi, %rsp\n"
	"	pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
	"	ret\n"
	".size cpu_switch_stack, . - cpu_switch_stack\n");

/* As if `entry` had been called from address 0, and had called cpu_switch_stack(). */
void *cpu_prepare_stack(void *top, void (*entry)(void))
{
	uintptr_t *stack = top;

	*--stack = 0;
	*--stack = (uintptr_t)entry;
	for (int i = 0; i < SAVED_REGISTERS; i++)
		*--stack = 0;
	return stack;
}

void cpu_prefetch_for_write(const void *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += CACHE_LINE)
		__asm__("prefetchw %0" : : "m"(((const char *)bytes)[at]));
}

bool cpu_has_crc32c(void)
{
	return __builtin_cpu_supports("sse4.2");
}

__attribute__((target("sse4.2"))) uint32_t cpu_crc32c(const char *bytes, size_t size)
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
