#include "warden/starter.h"

#include "base/auto.h"
#include "base/loop.h"
#include "oci/state.h"
#include "protocol/message.h"
#include "warden/run.h"

#include <libgen.h>

static struct {
	struct watch exit;
	const char *root, *id;
} starter;

/* Saying so in the state is the last step of a start. */
static bool was_left_halfway(void)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;

	return oci_state_open(&state, starter.root, starter.id, false, &(struct error){ 0 }) == 0 &&
	       state.status != OCI_RUNNING && state.status != OCI_PAUSED;
}

/* Without a run, the creator has died too, and that ends the sandbox. */
static void on_exited(struct watch *watch, UNUSED uint32_t events)
{
	AUTO(close) int pidfd = watch->fd;
	struct run *run = run_find(RUN_FIRST);

	watch_remove(watch);
	if (run && was_left_halfway())
		run_kill(run);
}

int starter_watch(int pidfd, const struct sandbox_ref *ref)
{
	char *folder = realpath(ref->folder, NULL);

	if (!folder)
		return -errno;
	starter.root = dirname(folder);
	starter.id = ref->id;
	return watch_add(&starter.exit, pidfd, EPOLLIN, on_exited);
}
