/* A scope's egress rules. */
#pragma once

#include "base/strv.h"
#include "kernel/scope.h"

/* Gives a new scope these rules, beneath its parent's. Returns 0, -EINVAL or -ENOMEM. */
int scope_set_egress(struct scope *scope, const struct strv *allow);
