/* The part of a snapshot's manifest that oci-run turns into a config. */
#include "launch/origin.h"
#include "launch/bequest.h"
#include "policy/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer bytes = { .data = (char *)data, .size = size };
	struct oci_config config = { 0 };
	struct origin_traits traits;
	struct bequest bequest = { 0 };
	struct settings settings = { 0 };

	origin_unpack(&bytes, &config, &traits, &(struct error){ 0 });
	if (bequest_unpack(&bytes, &bequest, &(struct error){ 0 }) == 0)
		settings_inherit(&settings, &bequest.settings, &(struct error){ 0 });
	settings_fini(&settings);
	bequest_fini(&bequest);
	oci_config_fini(&config);
	return 0;
}
