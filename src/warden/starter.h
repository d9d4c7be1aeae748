/* A detached sandbox is made and then started by one command. If that is killed halfway, nobody
 * else would start it: it would hold its name, and a restored one would keep every exec waiting. So
 * it is ended, and can be resumed. */
#pragma once

#include "launch/request.h"

/* Takes `pidfd`, the command's. Call it before leaving the caller's working folder. */
int starter_watch(int pidfd, const struct sandbox_ref *ref);
