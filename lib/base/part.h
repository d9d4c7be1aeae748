/* Finds Picket's other programs from the running one, so that any prefix works. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* Writes the path of the program `name`, such as "picket-sentry" or "picket". */
int part_path(const char *name, char path[PATH_MAX], struct error *error);
