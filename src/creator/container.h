/* Making a container. This is where its state, cgroup, hooks and sandbox meet.
 *
 * The state is written before each thing that it names is made, so that one delete cleans up after
 * a crash at any point. */
#pragma once

#include "sandbox/creation.h"

/* Does what sandbox_create() promises. It applies the config's annotations to the settings. */
int creator_create(struct creation *creation, struct error *error);
