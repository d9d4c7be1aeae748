#include "picket/hooks.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "base/auto.h"
#include "oci/helper.h"
#include "oci/names.h"
#include "picket/lifecycle.h"

struct hook_call {
	const struct oci_state *state;
	const struct oci_hook *hook;
};

static int host_enter(const void *context, struct error *error)
{
	const struct oci_hook *hook = ((const struct hook_call *)context)->hook;
	char *path_only[] = { hook->path, NULL };

	/* With no `env`, a hook has the runtime's, as in runc. */
	execve(hook->path, hook->args.count ? hook->args.items : path_only,
	       hook->env.count ? hook->env.items : environ);
	return error_errno(error, "%s", hook->path);
}

/* The hook expects the container's mount namespace, so what it mounts must not reach the host.
 * Whoever may not make a namespace may not mount either. */
static int mounts_isolate(struct error *error)
{
	if (unshare(CLONE_NEWNS) < 0)
		return errno == EPERM ? 0 : error_errno(error, "cannot make a mount namespace");
	if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
		return error_errno(error, "cannot detach from the host's mounts");
	return 0;
}

static int namespaces_enter(const void *context, struct error *error)
{
	const struct hook_call *call = context;
	int stand_in = oci_pid_open(&call->state->stand_in);
	int wanted = CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC;

	if (stand_in < 0)
		return error_wrap(error, stand_in, "the container's process");
	/* A user can enter only by way of the user namespace that owns them, if there is one. */
	if (setns(stand_in, wanted) < 0 && setns(stand_in, wanted | CLONE_NEWUSER) < 0 &&
	    geteuid() == 0)
		return error_errno(error, "cannot enter the container's namespaces");

	int status = mounts_isolate(error);

	if (status < 0)
		return status;
	if (call->state->rootfs && chdir(call->state->rootfs) < 0 && errno != ENOENT)
		return error_errno(error, "%s", call->state->rootfs);
	return host_enter(context, error);
}

static int sandbox_enter(const void *context, struct error *error)
{
	const struct hook_call *call = context;
	const struct oci_hook *hook = call->hook;
	struct oci_process process = call->state->process;
	struct sandbox_exec_request request = {
		.ref = lifecycle_ref(call->state),
		.process = &process,
		.cgroup = &call->state->cgroup,
		.io.foreground = true,
	};
	pid_t stand_in;

	process.terminal = false;
	process.args = (struct strv){ 0 };
	if (hook->env.count)
		process.env = hook->env;

	int status = strv_add(&process.args, hook->path);

	for (size_t i = 1; i < hook->args.count && status == 0; i++)
		status = strv_add(&process.args, hook->args.items[i]);
	if (status == 0)
		status = sandbox_exec(&request, &stand_in, error);
	strv_fini(&process.args);
	return status < 0 ? status : sandbox_wait(stand_in);
}

int hooks_run(const struct oci_state *state, enum oci_hook_stage stage, struct error *error)
{
	const struct oci_hooks *hooks = &state->hooks[stage];
	AUTO(free) char *input = hooks->count ? oci_state_to_json(state, false) : NULL;

	for (size_t i = 0; i < hooks->count; i++) {
		struct hook_call call = { state, &hooks->items[i] };
		struct helper helper = {
			.input = input,
			.timeout = call.hook->timeout.value,
			.enter = stage == OCI_HOOK_START_CONTAINER    ? sandbox_enter
				 : stage == OCI_HOOK_CREATE_CONTAINER ? namespaces_enter
								      : host_enter,
			.context = &call,
		};
		int status = input ? helper_run(&helper, error) : -ENOMEM;

		/* Whatever went wrong, it must not read as a missing command. */
		if (status < 0)
			return error_wrap(error, -ECANCELED, "error running %s hook #%zu",
					  oci_hook_stage_names[stage], i);
	}
	return 0;
}
