/* A guest address is a struct, so that it cannot be dereferenced by accident. */
#pragma once

#include <stdint.h>

/* The end of a guest's address space. */
#define UADDR_LIMIT 0x7ffffffff000ULL

typedef struct {
	uint64_t value;
} uaddr_t;

static inline uaddr_t uaddr(uint64_t value)
{
	return (uaddr_t){ value };
}

static inline uaddr_t uaddr_add(uaddr_t address, uint64_t offset)
{
	return uaddr(address.value + offset);
}
