/* Turns oci-run's arguments into the config that `picket` would have read from a bundle. */
#pragma once

#include "oci-run/arguments.h"
#include "oci/config.h"
#include "warden/client.h"

/* Fills a zeroed config and extras. Call oci_config_fini() even after a failure. */
int recipe_make(const struct arguments *arguments, struct oci_config *config,
		struct sandbox_extras *extras, struct error *error);
