/* config.json, with its mounts, resources and seccomp profile. */
#include <stdlib.h>

#include "oci/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct oci_config config = { 0 };
	struct oci_process copy = { 0 };
	struct error error = { 0 };

	if (oci_config_parse(&config, "/bundle", (const char *)data, size, &error) == 0) {
		if (config.root[0] != '/')
			abort();
		for (size_t i = 0; i < config.mount_count; i++) {
			if (config.mounts[i].destination[0] != '/')
				abort();
		}
		oci_process_copy(&copy, &config.process);
	} else if (!error.text[0]) {
		abort();
	}
	oci_process_fini(&copy);
	oci_config_fini(&config);
	return 0;
}
