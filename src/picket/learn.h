/* picket policy learn. */
#pragma once

#include "base/error.h"
#include "policy/zone.h"

/* Prints a policy file that allows the network use which the log at `path` shows was attempted. */
int policy_learn(const struct zone_host *host, const char *path, struct error *error);
