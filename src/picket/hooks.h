/* Runs a container's hooks, each with the state on its standard input. */
#pragma once

#include "oci/state.h"

/*
 * Runs the hooks of one stage in order, and stops at the first that fails.
 *
 * createContainer hooks run in the stand-in's network, UTS and IPC namespaces. startContainer
 * hooks are programs of the container, so they run inside the sandbox. The rest run on the host.
 */
int hooks_run(const struct oci_state *state, enum oci_hook_stage stage, struct error *error);
