/* Runs a container's hooks, each with the state on its standard input. */
#pragma once

#include "oci/helper.h"
#include "sandbox/sandbox.h"

/* Runs the hooks of one stage in order, and stops at the first that fails. Those of startContainer
 * are programs of the container, so they run inside the sandbox. The rest run on the host. */
int hooks_run(const struct sandbox_host *host, const struct oci_state *state,
	      enum oci_hook_stage stage, struct error *error);

/* The context of the helper that a hook_runner is given. */
struct hook_call {
	const struct sandbox_host *host;
	const struct oci_state *state;
	const struct oci_hook *hook;
};

/* The same, with another way to run each hook. */
typedef int hook_runner(const struct helper *helper, struct error *error);
int hooks_run_by(hook_runner *run, const struct sandbox_host *host, const struct oci_state *state,
		 enum oci_hook_stage stage, struct error *error);

/* The hook as a program of the host. It lives as long as `hook`, and `words`, which it may use. */
struct subprocess_command hook_command(const struct oci_hook *hook, char *words[2]);
