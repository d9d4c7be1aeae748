/* --image: the root, and what to run in it, come from an image. */
#pragma once

#include "oci-run/recipe.h"

/* Pulls it if need be, and puts its settings into a default config. The command line's own
 * command follows the entry point. `args` is left empty if there is nothing to run, or only a
 * prompt that a detached sandbox would leave at once. */
int image_apply(const struct arguments *arguments, const struct sandbox_host *host,
		struct oci_config *config, struct error *error);

/* For a snapshot's config: finds its image in the store. --image may say where to pull it from. */
int image_restore(const struct arguments *arguments, const struct image *snapshot,
		  const struct sandbox_host *host, struct oci_config *config, struct error *error);
