#pragma once

#include "sandbox/creation.h"

/* Does what sandbox_exec() promises. */
int creator_exec(struct creation *creation, struct error *error);
