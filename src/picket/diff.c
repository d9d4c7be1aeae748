#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/visible.h"
#include "host/child.h"
#include "picket/lifecycle.h"
#include "picket/verb.h"
#include "protocol/changes.h"
#include "protocol/status.h"

static const struct verb_syntax syntax = {
	.usage = "diff ID",
	.about = "Lists what a container has added (A), changed (C) and deleted (D) in its memory\n"
		 "overlays: its root, and each --mount HOST:GUEST:overlay.\n"
		 "\n"
		 "  oci-run --name job --detach --mount .:/work:overlay\n"
		 "  picket exec job make -C /work\n"
		 "  picket diff job",
	.min_operands = 1,
	.max_operands = 1,
};

/* Returns the exit status of the process that prints: 0 or an errno, EBADMSG for the stream. */
static int print_changes(int stream)
{
	static const char letters[] = { [CHANGE_ADDED] = 'A',
					[CHANGE_MODIFIED] = 'C',
					[CHANGE_DELETED] = 'D',
					[CHANGE_OMITTED] = 'C' };
	AUTO(buffer_fini) struct buffer storage = { 0 };
	struct error error = { 0 };
	struct change change;
	int result;

	while ((result = change_read(stream, &storage, &change, &error)) == 0 &&
	       change.kind != CHANGE_END) {
		AUTO(buffer_fini) struct buffer path = { 0 };

		visible_add_text(&path, change.path);
		if (path.failed)
			return ENOMEM;
		printf("%c /%s\n", letters[change.kind], path.data);
	}
	if (fflush(stdout) != 0 || ferror(stdout))
		return errno;
	return result == 0 ? EXIT_SUCCESS : EBADMSG;
}

int verb_diff(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct verb_call call = { argc, argv, globals->root, .lock = false };
	int ends[2];

	int status = verb_open(&syntax, NULL, call, &state, error);
	if (status <= 0)
		return status;
	if (state.status == OCI_STOPPED)
		return error_set(error, -ESRCH,
				 "the container has stopped, and its overlay is gone; "
				 "oci-run --changes would have kept it");
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, "pipe");

	/* The request returns only when the stream has been written, so another process reads it.
	 */
	AUTO(close) int reading = ends[0];
	AUTO(close) int writing = ends[1];
	pid_t printer = fork();
	if (printer < 0)
		return error_errno(error, "fork");
	if (printer == 0) {
		fd_close(&writing);
		_exit(print_changes(reading));
	}
	fd_close(&reading);

	struct sandbox_ref ref = lifecycle_ref(&state);
	int result = sandbox_changes(&ref, writing, false, error);
	fd_close(&writing);

	status = child_reap(printer);
	if (status > STATUS_SIGNAL_BASE)
		return status;
	if (status != 0 && status != EBADMSG)
		return error_set(error, -status, "standard output: %s", strerror(status));
	return result ?: status ? error_set(error, -EIO, "the list of changes is incomplete") : 0;
}
