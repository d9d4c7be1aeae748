/* A server name must lie inside its ClientHello. The input is then fed to the inspector as TLS
 * records, whose size its first byte gives. */
#include "policy/hello.h"

#include <stdlib.h>

#include "policy/inspect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool permits(struct inspector *inspector)
{
	return inspector->name[0] != 'e';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct inspector inspector = { .permits = permits };
	struct reader input = reader_of(data, size);
	size_t record_size = reader_u8(&input) ?: 1;
	struct reader name;

	if (hello_server_name(input.next, input.left, &name) && name.left &&
	    (name.next < data || name.next + name.left > data + size))
		abort();
	while (input.left) {
		size_t piece = MIN(record_size, input.left);

		inspector_feed(&inspector, (uint8_t[]){ 22, 3, 3, 0, (uint8_t)piece },
			       TLS_RECORD_HEADER_SIZE);
		inspector_feed(&inspector, reader_take(&input, piece), piece);
	}
	inspector_fini(&inspector);
	return 0;
}
