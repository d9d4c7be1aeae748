/* Frames, the requests in them, and each method's message. No request is served: that would
 * mount and run things. */
#include <stdlib.h>

#include "shim/ttrpc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void unpack_payload(ProtobufCBinaryData payload)
{
	AUTO(message_free)
	Wire__Create *create = message_unpack(&wire__create__descriptor, payload);
	AUTO(message_free) Wire__Exec *exec = message_unpack(&wire__exec__descriptor, payload);
	AUTO(message_free)
	Wire__RuntimeOptions *options =
		message_unpack_any(&wire__runtime_options__descriptor,
				   create ? create->options : NULL, "runtimeoptions.v1.Options");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader bytes = reader_of(data, size);
	struct ttrpc_frame frame;

	while (ttrpc_frame_parse(&bytes, &frame) > 0) {
		if (frame.payload.data + frame.payload.len != bytes.next ||
		    bytes.next > data + size)
			abort();

		AUTO(message_free)
		Wire__Request *request = message_unpack(&wire__request__descriptor, frame.payload);
		if (request)
			unpack_payload(request->payload);
	}
	return 0;
}
