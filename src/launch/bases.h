/* Bases: the host folders that lie below a sandbox's overlays, as picket-layer is told of them.
 *
 * Each is three strings, as base/buffer.h packs them: the place of an overlay; the path of a folder
 * within it, or "" for its root; and the host's path. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct oci_config;

/* A config with no root has the default one. */
void bases_pack(struct buffer *out, const struct oci_config *config);

/* Replaces the file `name` in a folder. */
int bases_save(const struct oci_config *config, int folder, const char *name, struct error *error);
