/* picket policy learn. */
#pragma once

#include "base/error.h"
#include "policy/settings.h"
#include "policy/zone.h"

/* Prints a policy file that allows the network use which the log at `path` shows was attempted. It
 * has the restrictions in `kept` too, to which those of that run are added. */
int policy_learn(const struct zone_host *host, struct settings *kept, const char *path,
		 struct error *error);
