/* The sentry's user namespace. It has one when config.json asks for it, and when the caller lacks
 * the privilege to make the other namespaces without. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct oci_config;

/* Whether the caller may make mounts and namespaces as it is. */
bool idmap_is_privileged(void);

/* Whether a new user namespace is to be made. */
bool idmap_is_needed(const struct oci_config *config);

/* Whether that namespace has the caller's id alone, so that files cannot change owner. */
bool idmap_is_single(const struct oci_config *config);

/* Writes the maps of `pid`: those of the config, or else the caller's own ids as 0. */
int idmap_write(pid_t pid, const struct oci_config *config, struct error *error);
