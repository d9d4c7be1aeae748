/* A change to a running container's rules, secrets or deadline, as its caller sends it. */
#pragma once

#include "protocol/spec.h"

/* With it comes a memory file for each secret, which holds what the caller has read of it. */
struct amendment_spec {
	struct strv allow, revoke, secrets;
	struct strv environment; /* NAME=VALUE, for a broker that has yet to be started */
	struct amendment_numbers {
		uint64_t timeout;
		uint32_t sets_timeout;
		uint32_t lent_secrets; /* a bit for each whose path means nothing but to the caller
					*/
		uint32_t is_trial; /* only find out whether it would succeed */
	} numbers;
};

void amendment_spec_code(struct codec *codec, struct amendment_spec *spec);
