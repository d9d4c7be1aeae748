#include "creator/hooks.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "base/auto.h"
#include "sandbox/hooks.h"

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

	char *words[2];
	struct subprocess_command command = hook_command(call->hook, words);

	execve(command.path, command.arguments, command.environment);
	return error_errno(error, "%s", command.path);
}

static int run_in_namespaces(const struct helper *helper, struct error *error)
{
	struct helper entering = *helper;

	entering.enter = namespaces_enter;
	return helper_run(&entering, error);
}

int creation_hooks_run(const struct sandbox_host *host, const struct oci_state *state,
		       struct error *error)
{
	const struct oci_hooks *hooks = state->hooks;

	if (!hooks[OCI_HOOK_PRESTART].count && !hooks[OCI_HOOK_CREATE_RUNTIME].count &&
	    !hooks[OCI_HOOK_CREATE_CONTAINER].count)
		return 0;

	int result =
		oci_state_save(state, error) ?: hooks_run(host, state, OCI_HOOK_PRESTART, error);

	result = result ?: hooks_run(host, state, OCI_HOOK_CREATE_RUNTIME, error);
	return result
		       ?: hooks_run_by(run_in_namespaces, host, state, OCI_HOOK_CREATE_CONTAINER,
				       error);
}
