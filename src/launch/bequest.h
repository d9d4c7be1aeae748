/* A bequest: all that restricted a sandbox, for one that starts from its snapshot. It follows the
 * origin in the manifest, under the same seal. Picket 0.1 left none. */
#pragma once

#include "base/buffer.h"
#include "launch/request.h"

struct bequest {
	bool is_recorded;
	struct strv settings; /* as settings_list_restrictions() gives them */
	struct strv masks; /* host paths */
	struct buffer seccomp; /* the bundle's filter */
	bool has_other_limits; /* the bundle had some that are no settings, such as a cpuset */
	struct lineage_id lineage; /* all zeroes if it has none */
};

/* Appends it to an origin. `updated` has the limits that have been changed since the request, or is
 * NULL. Call with the host in view. Leaves `out` failed if it cannot. */
void bequest_pack(struct buffer *out, const struct sandbox_request *request,
		  const struct limits_spec *updated);

/* Fills a zeroed bequest from what follows the origin, for the caller to free even after a failure.
 */
int bequest_unpack(const struct buffer *origin, struct bequest *bequest, struct error *error);

/* Moves the masks to the settings, and the filter to a config that is no bundle's. */
void bequest_hand_over(struct bequest *bequest, struct oci_config *config,
		       struct settings *settings);

void bequest_fini(struct bequest *bequest);

static inline void bequest_fini_auto(struct bequest *bequest)
{
	bequest_fini(bequest);
}
