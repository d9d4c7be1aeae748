/* The --user option of exec and cp. */
#pragma once

#include "sandbox/sandbox.h"

/* Gives state->process the ids of USER[:GROUP], which it may cut up. NULL changes nothing. */
int exec_user_apply(struct oci_state *state, const struct sandbox_host *host, char *user,
		    struct error *error);
