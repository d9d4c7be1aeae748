#pragma once

#include "sandbox/sandbox.h"

/* Runs the prestart, createRuntime and createContainer hooks, having saved the state for them. The
 * last run in the stand-in's network, UTS and IPC namespaces. */
int creation_hooks_run(const struct sandbox_host *host, const struct oci_state *state,
		       struct error *error);
