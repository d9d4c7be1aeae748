#include "process/elf_image.h"

#include "kernel/uaddr.h"
#include "platform/native.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define ALIGNMENT_MAX GIB

bool elf_header_is_valid(const Elf64_Ehdr *header)
{
	return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == NATIVE_ELF_MACHINE &&
	       (header->e_type == ET_EXEC || header->e_type == ET_DYN) &&
	       header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phnum > 0 &&
	       header->e_phnum <= ELF_HEADERS_MAX && header->e_phoff < UADDR_LIMIT;
}

static int add_segment(struct elf_image *image, const Elf64_Phdr *load, uint64_t headers_offset)
{
	if (!load->p_memsz)
		return 0;
	if (image->segment_count == ELF_SEGMENTS_MAX || load->p_filesz > load->p_memsz ||
	    load->p_memsz > UADDR_LIMIT || load->p_vaddr > UADDR_LIMIT - load->p_memsz ||
	    load->p_offset > UADDR_LIMIT ||
	    (load->p_filesz && (load->p_vaddr - load->p_offset) % PAGE_SIZE))
		return -ENOEXEC;

	image->segments[image->segment_count++] = (struct elf_segment){
		.address = load->p_vaddr,
		.offset = load->p_offset,
		.file_size = load->p_filesz,
		.memory_size = load->p_memsz,
		.prot = (load->p_flags & PF_R ? PROT_READ : 0) |
			(load->p_flags & PF_W ? PROT_WRITE : 0) |
			(load->p_flags & PF_X ? PROT_EXEC : 0),
	};
	image->start = MIN(image->start, align_down(load->p_vaddr, PAGE_SIZE));
	image->end = MAX(image->end, align_up(load->p_vaddr + load->p_memsz, PAGE_SIZE));
	if (powerof2(load->p_align) && load->p_align <= ALIGNMENT_MAX)
		image->alignment = MAX(image->alignment, load->p_align);
	if (headers_offset >= load->p_offset && headers_offset - load->p_offset < load->p_filesz)
		image->headers_address = load->p_vaddr + headers_offset - load->p_offset;
	return 0;
}

int elf_parse(struct elf_image *image, const Elf64_Ehdr *header, const Elf64_Phdr *headers)
{
	*image = (struct elf_image){
		.relocatable = header->e_type == ET_DYN,
		.entry = header->e_entry,
		.start = UINT64_MAX,
		.alignment = PAGE_SIZE,
		.header_count = header->e_phnum,
	};
	for (const Elf64_Phdr *next = headers; next < headers + header->e_phnum; next++) {
		if (next->p_type == PT_LOAD && add_segment(image, next, header->e_phoff) < 0)
			return -ENOEXEC;
		if (next->p_type == PT_GNU_STACK)
			image->executable_stack = next->p_flags & PF_X;
		if (next->p_type != PT_INTERP || image->interpreter_size)
			continue;
		if (next->p_filesz < 2 || next->p_filesz > PATH_MAX || next->p_offset > UADDR_LIMIT)
			return -ENOEXEC;
		image->interpreter_offset = next->p_offset;
		image->interpreter_size = next->p_filesz;
	}
	return image->segment_count && image->entry < UADDR_LIMIT ? 0 : -ENOEXEC;
}
