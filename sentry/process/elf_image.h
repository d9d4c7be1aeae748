/* The headers of an ELF program, checked. */
#pragma once

#include "base/macro.h"

#include <elf.h>

enum {
	ELF_HEADERS_MAX = 128,
	ELF_SEGMENTS_MAX = 32
};

struct elf_segment {
	uint64_t address, offset, file_size, memory_size;
	int prot;
};

/* Addresses are as linked. Every segment lies within [start, end), below the end of user space. */
struct elf_image {
	bool relocatable;
	bool executable_stack;
	uint64_t entry;
	uint64_t start, end; /* whole pages */
	uint64_t alignment;
	uint64_t headers_address;
	unsigned header_count;
	uint64_t interpreter_offset, interpreter_size; /* 0 if there is none */
	struct elf_segment segments[ELF_SEGMENTS_MAX];
	size_t segment_count;
};

/* Whether this is an x86-64 program with at most ELF_HEADERS_MAX program headers. */
bool elf_header_is_valid(const Elf64_Ehdr *header);

/* Takes a valid header and its program headers. Returns 0 or -ENOEXEC. */
int elf_parse(struct elf_image *image, const Elf64_Ehdr *header, const Elf64_Phdr *headers);
