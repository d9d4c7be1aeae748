#include <signal.h>

#include "base/auto.h"
#include "picket/lifecycle.h"
#include "picket/verb.h"

#define FORCE_PATIENCE_SECONDS 5

static const struct option_spec options[] = {
	{ "force", 'f', &option_flag, 0, NULL, "kill it first; an unknown ID is no error" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "delete [OPTIONS] ID",
	.about = "Removes a created or stopped container, with its processes, cgroup and state.\n\n"
		 "  picket delete --force job1",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

static void on_alarm(int number UNUSED)
{
}

/* Another verb may hang with the lock held, in a hook for one. It fails once the state is gone. */
static int state_seize(struct oci_state *state, const char *root, const char *id,
		       struct error *error)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	alarm(FORCE_PATIENCE_SECONDS);

	int status = oci_state_open(state, root, id, true, error);

	alarm(0);
	if (status != -EINTR)
		return status;
	oci_state_fini(state);
	*error = (struct error){ 0 };
	return oci_state_open(state, root, id, false, error);
}

int verb_delete(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	bool force = false;
	int first = verb_parse(&syntax, &force, argc, argv, error);

	if (first <= 0)
		return first;

	int status = force ? state_seize(&state, globals->root, argv[first], error)
			   : oci_state_open(&state, globals->root, argv[first], true, error);

	if (force && status == -ENOENT)
		return 0;
	if (force && status == -EBADMSG)
		*error = (struct error){ 0 };
	else if (status < 0)
		return status;
	if (!force && state.status != OCI_STOPPED && state.status != OCI_CREATED)
		return error_set(error, -EBUSY,
				 "cannot delete container %s that is not stopped: %s", state.id,
				 oci_status_name(state.status));
	return lifecycle_delete(&state, error);
}
