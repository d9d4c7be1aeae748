/* How a snapshot's container was set up, so that `oci-run --from` needs no bundle. It holds no
 * setting: those are in the bequest (bequest.h) that follows it. */
#pragma once

#include "base/buffer.h"
#include "launch/request.h"
#include "oci/config.h"

/* What a restore must repeat, whichever config it has. */
struct origin_traits {
	uint32_t root_overlay, idle_init, mortal_init;
};

/* Leaves `out` failed if it cannot. */
void origin_pack(struct buffer *out, const struct sandbox_request *request);

/* Fills a zeroed config, for the caller to free even after a failure. Its host paths are only as
 * trustworthy as the snapshot is. */
int origin_unpack(const struct buffer *in, struct oci_config *config, struct origin_traits *traits,
		  struct error *error);

/* The bytes that follow an origin; a failed reader if that is malformed. */
struct reader origin_rest(const struct buffer *in);

/* Fails if --overlay asks for another kind than the snapshot's files are in. */
int origin_repeat(const struct origin_traits *traits, struct settings *settings,
		  struct sandbox_extras *extras, struct error *error);
