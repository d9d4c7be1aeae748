/* --from: a sandbox is no looser than the one that was saved, unless a flag says so. */
#pragma once

#include "oci-run/recipe.h"

/* With the recipe's snapshot open, adds to the settings, the config and the extras. */
int inherit(struct recipe *recipe, struct arguments *arguments, const struct origin_traits *traits,
	    struct error *error);
