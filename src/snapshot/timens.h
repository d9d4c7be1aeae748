/* Keeps a restored sandbox's clocks from going back, as they would after a reboot or on another
 * host. Guests read them through the vDSO, so only a time namespace can move them. */
#pragma once

#include "base/error.h"
#include "protocol/spec.h"

/* If this process's clocks are behind `least`, moves it into a namespace where they are not. It
 * must have one thread. */
int timens_catch_up(const struct clocks_spec *least, struct error *error);
