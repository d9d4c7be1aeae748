/* Turns oci-run's arguments into the config that `picket` would have read from a bundle. */
#pragma once

#include "launch/setup.h"
#include "oci-run/arguments.h"
#include "oci/config.h"
#include "sandbox/sandbox.h"
#include "snapshot/image.h"

struct recipe {
	struct oci_config config;
	struct sandbox_extras extras;
	struct image snapshot;
	struct setup earlier; /* of a sandbox that is resumed */
};

/* Call recipe_fini() even after a failure. --from and --resume add to the settings, and the latter
 * may set `detach`. */
int recipe_make(struct recipe *recipe, struct arguments *arguments, const struct sandbox_host *host,
		struct error *error);

void recipe_fini(struct recipe *recipe);
