/* The headers of a program that a guest asks to run. */
#include "kernel/uaddr.h"
#include "process/elf_image.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct {
		Elf64_Ehdr header;
		Elf64_Phdr headers[ELF_HEADERS_MAX];
	} file = { 0 };
	struct elf_image image;

	memcpy(&file, data, MIN(size, sizeof(file)));
	if (!elf_header_is_valid(&file.header) || elf_parse(&image, &file.header, file.headers) < 0)
		return 0;
	assert(image.start < image.end && image.end <= UADDR_LIMIT);
	for (size_t i = 0; i < image.segment_count; i++) {
		const struct elf_segment *segment = &image.segments[i];

		assert(segment->address >= image.start &&
		       segment->file_size <= segment->memory_size);
		assert(segment->memory_size <= image.end - segment->address);
	}
	return 0;
}
