/* The project's whole macro vocabulary. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define UNUSED __attribute__((unused))
#define PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* On the declaration of a function or an operation that may let other fibers run. One that a header
 * declares without it never does, and build-aux/check-suspension holds it to that. Where
 * only its arguments keep a function from suspending, VOUCHED_FOR leaves that to NO_SUSPEND(). */
#ifdef __clang__
#define SUSPENDS __attribute__((annotate("suspends")))
#define VOUCHED_FOR __attribute__((annotate("vouched")))
#else
#define SUSPENDS
#define VOUCHED_FOR
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define OCTAL 8
#define DECIMAL 10
#define HEXADECIMAL 16

#define ERRNO_MAX 4095

#undef PAGE_SIZE
#define PAGE_SIZE ((size_t)4096)

/* `unit` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
	return value & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return align_down(value + unit - 1, unit);
}
