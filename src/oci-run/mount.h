/* --mount HOST[:GUEST][:ro|rw|overlay]. */
#pragma once

#include "oci/config.h"

/* Appends the mount to the config. A mistake gets the nearest right spelling. */
int mount_apply(const char *text, struct oci_config *config, struct error *error);
