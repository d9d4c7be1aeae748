/* The text of a C library that a guest maps. */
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
	free(text);
	return 0;
}
