/* Taking a snapshot. The sentry fills two files; all else is done here. The snapshot takes the
 * place of an earlier one only after it has been restored once, on trial.
 *
 * A disk overlay is sealed while the guests are held. If they are to go on, the sentry then adopts
 * what was sealed, so that the next checkpoint copies only what changes after this one. */
#include "base/auto.h"
#include "base/io.h"
#include "images/pin.h"
#include "launch/origin.h"
#include "layer/client.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"
#include "sandbox/scratch.h"
#include "snapshot/parent.h"

#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

static uint64_t blocks_written(const struct image *image)
{
	struct stat status;
	uint64_t total = 0;

	for (size_t i = 0; i <= IMAGE_MEMORY; i++)
		total += fstat(image->parts[i].fd, &status) == 0 ? status.st_blocks : 0;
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

static int take_reply(struct image *image, const struct message *reply)
{
	struct checkpoint_spec saved = { 0 };

	if (reply->body.size != sizeof(saved) && reply->body.size != sizeof(saved.clocks))
		return -EBADMSG;
	memcpy(&saved, reply->body.data, reply->body.size);
	image->clocks = saved.clocks;
	return parent_settle(image, saved.memory);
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
	return result ?: take_reply(image, &saved);
}

/* The lock passes to each picket-layer, so that one which outlives its checkpoint keeps the next
 * out. */
static int store_lock(struct layer_store *store, const char *work_folder, struct error *error)
{
	int result = layer_store_open(store, work_folder, error);

	if (result == 0 && TEMP_FAILURE_RETRY(flock(store->sealed, LOCK_EX)) < 0)
		return error_errno(error, "cannot lock %s", work_folder);
	return result;
}

static int add_files(struct image *image, const struct layer_store *store, struct error *error)
{
	AUTO(close) int output = memfd_create("packs", MFD_CLOEXEC);
	AUTO(buffer_fini) struct buffer packs = { 0 };
	int result = output < 0 ? -errno : layer_run("seal", store, output, error);

	result = result ?: lseek(output, 0, SEEK_SET) < 0 ? -errno : io_read_all(output, &packs);
	return result
		       ?: image_add_files(image, store->sealed, reader_of(packs.data, packs.size),
					  error);
}

/* What it cannot free now, it frees after the next checkpoint. */
static void sweep(const struct layer_store *store)
{
	if (store->sealed >= 0)
		layer_run("sweep", store, -1, &(struct error){ 0 });
}

static int try_restore(const struct sandbox_host *host, const struct oci_state *state,
		       const struct image *image, struct error *error)
{
	int result = scratch_try_restore(host, image, state->work_folder ?: state->folder, error);

	if (result == 0)
		return 0;
	error->kind = ERROR_OTHER;
	return error_wrap(
		error, result,
		"the container is left as it was, since its snapshot could not be restored");
}

/* The snapshot is whole by now, and the sandbox's own pin has kept the root's image so far. */
static void pin_root(const struct sandbox_host *host, const struct image *image)
{
	struct oci_config config = { 0 };
	struct error error = { 0 };

	if (origin_unpack(&image->origin, &config, &(struct origin_traits){ 0 }, &error) < 0 ||
	    pin_place(config.root, PIN_SNAPSHOT, image->path, &error) < 0)
		sandbox_warn(host, "%s", error.text);
	oci_config_fini(&config);
}

static int write_image(const struct sandbox_host *host, const struct oci_state *state,
		       int connection, const struct layer_store *store, struct image *image,
		       struct error *error)
{
	struct sandbox_ref ref = sandbox_ref_of(host, state);
	int result = fill(image, &ref, connection, error);

	if (result == 0 && store->sealed >= 0)
		result = add_files(image, store, error);
	result = result ?: try_restore(host, state, image, error) ?: image_commit(image, error);
	if (result < 0) {
		sweep(store);
		return result;
	}
	parent_remember(state->folder, image);
	pin_root(host, image);
	return 0;
}

/* If the answer is late, the warden may yet be moving the draft into place, so nothing is swept. */
static int adopt(const struct sandbox_ref *ref, int connection, const struct layer_store *store,
		 bool resumes, struct error *error)
{
	int result = control_ask(ref, connection, MESSAGE_ADOPT, 0, NULL, error);

	if (result == 0 && resumes)
		result = control_ask(ref, connection, MESSAGE_RESUME, 0, NULL, error);
	if (result < 0)
		return error_wrap(error, result,
				  "the snapshot is whole, but the sandbox cannot go on from it");
	sweep(store);
	return 0;
}

static int begin_image(struct image *image, const struct oci_state *state, const char *folder,
		       struct error *error)
{
	AUTO(image_fini) struct image parent = IMAGE_INIT;

	parent_open(&parent, state->folder);

	int result = image_begin(image, folder, state->id, &parent, error);

	if (result == 0)
		parent_offer(&parent, image);
	return result;
}

/* A sandbox that is to be deleted does nothing after the snapshot, yet goes on if the snapshot
 * comes to nothing. One that is paused already need not be held, and must stay paused. */
static int save(const struct sandbox_host *host, const struct oci_state *state,
		const struct checkpoint_request *request, struct error *error)
{
	struct sandbox_ref ref = sandbox_ref_of(host, state);
	AUTO(layer_store_close) struct layer_store store = LAYER_STORE_INIT;
	AUTO(image_fini) struct image image = IMAGE_INIT;
	AUTO(close) int connection = control_connect(&ref, error);
	bool holds =
		state->status == OCI_RUNNING && (state->work_folder || !request->leave_running);
	int result =
		connection < 0 ? connection : begin_image(&image, state, request->folder, error);

	if (result == 0 && state->work_folder)
		result = store_lock(&store, state->work_folder, error);
	if (result == 0 && holds)
		result = control_ask(&ref, connection, MESSAGE_PAUSE, PAUSE_WHILE_CONNECTED, NULL,
				     error);
	result = result ?: write_image(host, state, connection, &store, &image, error);
	if (result < 0)
		return result;
	if (request->leave_running)
		return state->work_folder ? adopt(&ref, connection, &store, holds, error) : 0;
	return holds ? control_ask(&ref, connection, MESSAGE_SIGNAL_ALL, SIGKILL, NULL, error) : 0;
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
	result = save(host, &state, request, error);
	return result < 0 || request->leave_running ? result : sandbox_remove(host, &state, error);
}
