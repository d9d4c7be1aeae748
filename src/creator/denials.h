/* Turns deny-path and deny-exec, as they were typed, into patterns of the guest's paths. */
#pragma once

#include "base/error.h"

struct oci_config;
struct settings;

/* Adds to both lists: each reading of a pattern (policy/pattern.h), the folders that "~" may mean,
 * and the guest's name for whatever a pattern names on the host. */
int denials_resolve(struct settings *settings, const struct oci_config *config,
		    struct error *error);
