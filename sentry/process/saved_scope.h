/* Scopes in a snapshot. The container's own is not saved: the policy is the one given at restore.
 * What an `exec` has narrowed is, and narrows the new policy in turn. */
#pragma once

#include "kernel/scope.h"
#include "kernel/snapshot.h"

/* Borrowed until the load ends. Loading gives NULL for the container's scope. */
void snapshot_scope(struct snapshot *snapshot, struct scope **scope);
