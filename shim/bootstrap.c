#include "shim/bootstrap.h"

#include <string.h>

#include "base/io.h"
#include "oci/features.h"

#define RUNTIME_NAME "io.containerd.picket.v1"
#define FEATURES_TYPE "types.containerd.io/opencontainers/runtime-spec/1/features/Features"
#define TASK_SERVICE_VERSION 2
#define INPUT_MAX MIB

static int print_message(const ProtobufCMessage *message)
{
	AUTO(buffer_fini) struct buffer packed = { 0 };

	message_pack(message, &packed);
	return packed.failed ? -ENOMEM : io_write_all(STDOUT_FILENO, packed.data, packed.size);
}

Wire__BootstrapParams *bootstrap_read(void)
{
	AUTO(buffer_fini) struct buffer input = { .limit = INPUT_MAX };

	if (isatty(STDIN_FILENO) || io_read_all(STDIN_FILENO, &input) < 0)
		return NULL;

	AUTO(message_free)
	Wire__BootstrapParams *params =
		message_unpack(&wire__bootstrap_params__descriptor,
			       (ProtobufCBinaryData){ input.size, (uint8_t *)input.data });

	/* Earlier versions write the runtime's options here, which have no field of this number. */
	return params && params->ttrpc_address[0] ? TAKE(params) : NULL;
}

int bootstrap_answer(const Wire__BootstrapParams *params, char *address)
{
	Wire__BootstrapResult result = WIRE__BOOTSTRAP_RESULT__INIT;

	if (!params)
		return io_write_all(STDOUT_FILENO, address, strlen(address));
	result.version = TASK_SERVICE_VERSION;
	result.address = address;
	result.protocol = "ttrpc";
	return print_message(&result.base);
}

int bootstrap_describe(void)
{
	AUTO(free) char *document = oci_features_to_json();
	Wire__RuntimeVersion version = WIRE__RUNTIME_VERSION__INIT;
	Wire__Any features = WIRE__ANY__INIT;
	Wire__RuntimeInfo info = WIRE__RUNTIME_INFO__INIT;

	if (!document)
		return -ENOMEM;
	version.version = PACKAGE_VERSION;
	features.type_url = FEATURES_TYPE;
	features.value = (ProtobufCBinaryData){ strlen(document), (uint8_t *)document };
	info.name = RUNTIME_NAME;
	info.version = &version;
	info.features = &features;
	return print_message(&info.base);
}
