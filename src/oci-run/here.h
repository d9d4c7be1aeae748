/* --here: a sandbox that looks like the caller's own shell, in the current folder. */
#pragma once

#include "oci/config.h"

/* Mounts the folder as an overlay at its own path, and gives the process that working folder and
 * the caller's ids, home and tool settings. Later flags go over these. */
int here_apply(struct oci_config *config, struct error *error);
