/* The text of a C library that a guest maps, or of a program that has made calls. */
#include "platform/patch.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	size_t capacity = size + data[0];
	unsigned char *text = calloc(capacity, 1);

	memcpy(text, data, size);
	patch_text(text, size, capacity);

	struct patcher patcher = { .text = memcpy(text, data, size),
				   .size = size,
				   .capacity = capacity };
	for (size_t call = 0; call + 1 < size; call++)
		if (data[call] == 0x0f && data[call + 1] == 0x05)
			patch_site(&patcher, call, data[0] % 4, data[0] & 4);
	free(text);
	return 0;
}
