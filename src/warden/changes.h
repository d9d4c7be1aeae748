/* --changes: what the overlays hold, as an OCI layer. picket-layer makes the archive, from the
 * store or from a stream that the sentry writes. */
#pragma once

#include "layer/target.h"

/* Suspends until the layer of the first container is written. Shuts the sentry down. */
int changes_export(struct layer_target *target, struct error *error);
