/* What only the processor's own instructions can do. Each folder of lib/arch implements it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Lays out a new stack below `top`, so that the first switch to it enters `entry`, which must not
 * return. Gives its stack pointer. */
void *cpu_prepare_stack(void *top, void (*entry)(void));

/* Saves the callee-saved registers on this stack, and its pointer in `save`; then takes them from
 * the other. */
void cpu_switch_stack(void **save, void *stack_pointer);

/* Brings to this CPU the cache lines of a range that it is about to write. */
void cpu_prefetch_for_write(const void *bytes, size_t size);

/* CRC-32C. A virtual machine's CPU model may lack the instruction. */
bool cpu_has_crc32c(void);
uint32_t cpu_crc32c(const char *bytes, size_t size);
