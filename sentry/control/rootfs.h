/* Builds a container's file tree from its spec and its grants. */
#pragma once

#include "base/error.h"
#include "protocol/spec.h"

struct container;

/* Sets container->mounts, which the caller frees even after a failure. Makes `cwd` if need be. */
int rootfs_build(struct container *container, const struct container_spec *spec,
		 const struct process_spec *process, struct error *error);

/* Applies the masked and read-only paths. */
int rootfs_seal(struct container *container, const struct container_spec *spec,
		struct error *error);
