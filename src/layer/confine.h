/* What picket-layer gives up before it reads a store. */
#pragma once

#include "base/error.h"
#include "layer/base.h"

/* Leaves it able to read below the two folders and the bases, and with `seals` to make and delete
 * files in `sealed`. It can then start no program and reach no other process. `top` may be -1. On a
 * host without Landlock, only the calls are limited. */
int layer_confine(int top, int sealed, const struct bases *bases, bool seals, struct error *error);
