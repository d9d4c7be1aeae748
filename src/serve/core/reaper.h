/* Reaps the processes that src/sandbox hands to its caller, whenever they exit. */
#pragma once

#include "sandbox/sandbox.h"

int reaper_start(struct error *error);

/* Takes them over, and leaves `run` zeroed. */
void reaper_adopt(struct sandbox_run *run);
