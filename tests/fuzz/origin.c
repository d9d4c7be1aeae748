/* The part of a snapshot's manifest that oci-run turns into a config. */
#include "launch/origin.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer bytes = { .data = (char *)data, .size = size };
	struct oci_config config = { 0 };
	struct origin_traits traits;

	origin_unpack(&bytes, &config, &traits, &(struct error){ 0 });
	oci_config_fini(&config);
	return 0;
}
