/* A secret's file is hidden from the mounts only when a container is made: see launch/mask.h. One
 * that is named later must be out of the sandbox's sight already. */
#pragma once

#include "base/error.h"

/* Takes NAME=FILE@HOST[:PORT]. Fails if the sentry can reach FILE. */
int exposure_check(const char *text, struct error *error);
