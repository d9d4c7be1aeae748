/* --from: the config comes from the snapshot.
 *
 * A snapshot may be anyone's, and must not be able to help itself to the host's files. So the host
 * paths that it records are used only if this user made it on this host. For any other, the command
 * line must name each of them again. An image is named by its id, and is looked for in the store.
 */
#pragma once

#include "launch/origin.h"
#include "oci-run/arguments.h"
#include "snapshot/image.h"

/* Opens the snapshot, and fills a zeroed config from it. */
int resume_load(const struct arguments *arguments, struct image *image, struct oci_config *config,
		struct origin_traits *traits, struct error *error);

/* The mounts from index `recorded` on are those of --mount. Each takes the place of a recorded one
 * with the same destination. Then refuses any host path that is left, if it cannot be believed. */
int resume_settle(const struct arguments *arguments, const struct image *image,
		  struct oci_config *config, size_t recorded, struct error *error);
