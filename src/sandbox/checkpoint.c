/* Taking a snapshot. The sentry fills two files; all else is done here. */
#include "base/auto.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"
#include "snapshot/image.h"

#include <signal.h>
#include <sys/stat.h>

static uint64_t blocks_written(const struct image *image)
{
	struct stat status;
	uint64_t total = 0;

	for (size_t i = 0; i < IMAGE_PART_COUNT; i++)
		total += fstat(image->parts[i], &status) == 0 ? status.st_blocks : 0;
	return total;
}

/* The work is as long as the sandbox is large, so the deadline is for making no progress. */
static int await_saved(const struct sandbox_ref *ref, int connection, const struct image *image,
		       struct message *reply, struct error *error)
{
	for (;;) {
		uint64_t before = blocks_written(image);
		int result = control_await(ref, connection, MESSAGE_CHECKPOINT, reply, error);

		if (result == 0 || error->kind != ERROR_NO_ANSWER ||
		    blocks_written(image) == before)
			return result;
		*error = (struct error){ 0 };
	}
}

static int fill(struct image *image, const struct sandbox_ref *ref, int connection,
		struct error *error)
{
	AUTO(message_release) struct message request = control_request(ref, MESSAGE_CHECKPOINT, 0);
	AUTO(message_release) struct message origin = { 0 };
	AUTO(message_release) struct message saved = { 0 };
	int result = control_ask(ref, connection, MESSAGE_ORIGIN, 0, &origin, error);

	buffer_add(&image->origin, origin.body.data, origin.body.size);
	result = result ?: image_pass(image, &request);
	result = result ?: control_send(connection, &request, error);
	result = result ?: await_saved(ref, connection, image, &saved, error);

	struct reader clocks = message_reader(&saved);
	return result ?: reader_copy(&clocks, &image->clocks, sizeof(image->clocks)) ? 0 : -EBADMSG;
}

/* With `kill`, it does nothing after the snapshot, yet goes on if the snapshot comes to nothing. */
static int save(const struct sandbox_ref *ref, const char *folder, bool kill, struct error *error)
{
	AUTO(image_fini) struct image image = IMAGE_INIT;
	AUTO(close) int connection = control_connect(ref, error);
	int result = connection < 0 ? connection : image_begin(&image, folder, error);

	if (result == 0 && kill)
		result = control_ask(ref, connection, MESSAGE_PAUSE, PAUSE_WHILE_CONNECTED, NULL,
				     error);
	result = result ?: fill(&image, ref, connection, error);
	result = result ?: image_commit(&image, error);
	if (result == 0 && kill)
		result = control_ask(ref, connection, MESSAGE_SIGNAL_ALL, SIGKILL, NULL, error);
	return result;
}

int sandbox_checkpoint(const struct sandbox_host *host, const struct checkpoint_request *request,
		       struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_lock(host, request->id, &state, error);

	if (result < 0)
		return result;
	if (state.status != OCI_RUNNING && state.status != OCI_PAUSED)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "container cannot be checkpointed in %s state",
				   oci_status_name(state.status));

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	/* One that is paused already need not be held, and must stay paused after a failure. */
	result = save(&ref, request->folder, !request->leave_running && state.status == OCI_RUNNING,
		      error);
	return result < 0 || request->leave_running ? result : sandbox_remove(host, &state, error);
}
