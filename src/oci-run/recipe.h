/* Turns oci-run's arguments into the config that `picket` would have read from a bundle. */
#pragma once

#include "oci-run/arguments.h"
#include "oci/config.h"
#include "sandbox/sandbox.h"
#include "snapshot/image.h"

struct recipe {
	struct oci_config config;
	struct sandbox_extras extras;
	struct image snapshot;
};

/* Call recipe_fini() even after a failure. A snapshot may change the `overlay` setting. */
int recipe_make(struct recipe *recipe, struct arguments *arguments, struct error *error);

void recipe_fini(struct recipe *recipe);
