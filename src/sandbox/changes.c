/* Lists what an overlay holds. For one on disk, picket-layer writes the list to a stream. For one
 * in memory the sentry does, and replies when it has written all; the list is as long as the
 * overlay is large, so the deadline is for each read. */
#include "protocol/changes.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "launch/bases.h"
#include "launch/origin.h"
#include "layer/client.h"
#include "sandbox/control.h"
#include "sandbox/images.h"
#include "sandbox/parts.h"
#include "sandbox/scratch.h"
#include "snapshot/image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Returns the end to read, and gives the other to the request. */
static int stream_open(const struct sandbox_ref *ref, struct message *request, struct error *error)
{
	struct timespec patience = ns_to_timespec(control_patience(ref, MESSAGE_CHANGES));
	struct timeval limit = { patience.tv_sec, patience.tv_nsec / NS_PER_US };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");

	AUTO(close) int ours = ends[0];

	if (message_add_fd(request, ends[1]) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0 ||
	    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0)
		return error_errno(error, "cannot make a socket pair");
	return fd_take(&ours);
}

struct walk {
	bool contents;
	change_visitor *visit;
	void *context;
};

static int walk_stream(const struct walk *walk, int stream, struct error *error)
{
	AUTO(buffer_fini) struct buffer storage = { 0 };
	struct change change;
	int result;

	while ((result = change_read(stream, &storage, &change, error)) == 0 &&
	       change.kind != CHANGE_END) {
		struct change_data data = change_data_of(stream, &change);

		result = walk->visit(walk->context, &change, &data, error)
				 ?: change_data_skip(&data, error);
		if (result < 0)
			break;
	}
	return result;
}

/* A visitor's own output may give EPIPE too. */
static bool was_cut_short(int result, int stream)
{
	return result == -EPIPE && recv(stream, &(char){ 0 }, 1, MSG_DONTWAIT) == 0;
}

static int walk_sentry(const struct walk *walk, const struct sandbox_ref *ref, struct error *error)
{
	AUTO(message_release)
	struct message request = control_request(ref, MESSAGE_CHANGES, walk->contents);
	AUTO(close) int connection = control_connect(ref, error);
	AUTO(close) int stream = connection < 0 ? connection : stream_open(ref, &request, error);
	int result = stream < 0 ? stream : control_send(connection, &request, error);

	/* The stream must reach its end when the sentry closes it. */
	message_release(&request);
	if (result < 0)
		return result;
	result = walk_stream(walk, stream, error);
	if (result == -EAGAIN)
		return control_timed_out(ref, MESSAGE_CHANGES, error);
	if (result < 0 && !was_cut_short(result, stream))
		return result;
	/* The reply says why a list was cut short. */
	return control_await(ref, connection, MESSAGE_CHANGES, NULL, error) ?: result;
}

static int walk_store(const struct walk *walk, const struct layer_store *store, struct error *error)
{
	AUTO(layer_job_fini) struct layer_job job = LAYER_JOB_INIT;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, "cannot make a socket pair");

	AUTO(close) int stream = ends[0];
	int result =
		layer_start(&job, walk->contents ? "contents" : "changes", store, ends[1], error);

	close(ends[1]);
	if (result < 0)
		return result;
	result = walk_stream(walk, stream, error);
	if (result < 0 && !was_cut_short(result, stream))
		return result;
	return layer_await(&job, error) ?: result;
}

static void add_bases(struct buffer *bases, const struct buffer *origin)
{
	struct oci_config config = { 0 };

	if (origin_unpack(origin, &config, &(struct origin_traits){ 0 }, &(struct error){ 0 }) == 0)
		bases_pack(bases, &config);
	oci_config_fini(&config);
}

/* Another's snapshot has no say in which host folders are read, but may name a stored image. */
static void add_snapshot_bases(struct buffer *bases, const struct sandbox_host *host,
			       const struct image *image)
{
	struct oci_config config = { 0 };
	struct error ignored = { 0 };
	int result = origin_unpack(&image->origin, &config, &(struct origin_traits){ 0 }, &ignored);
	bool is_stored = result == 0 && catalog_is_root(config.root, NULL) &&
			 sandbox_image_rebind(host, &config, &ignored) == 0;

	if (result == 0 && image_is_own(image))
		bases_pack(bases, &config);
	else if (is_stored)
		bases_pack(bases, &(struct oci_config){ .root = config.root });
	oci_config_fini(&config);
}

/* Returns a file of them. */
static int open_bases(const struct sandbox_host *host, const struct image *image)
{
	AUTO(buffer_fini) struct buffer bases = { 0 };
	AUTO(close) int file = memfd_create("bases", MFD_CLOEXEC);

	add_snapshot_bases(&bases, host, image);
	if (file < 0 || io_write_all(file, bases.data, bases.size) < 0 ||
	    lseek(file, 0, SEEK_SET) < 0)
		return -1;
	return fd_take(&file);
}

static int walk_container(const struct walk *walk, const struct sandbox_host *host, const char *id,
			  struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(layer_store_close) struct layer_store store = LAYER_STORE_INIT;
	int result = sandbox_state(host, id, &state, error);

	if (result < 0)
		return result;
	if (state.work_folder)
		return layer_store_open(&store, state.work_folder, error)
			       ?: walk_store(walk, &store, error);
	if (state.status == OCI_STOPPED)
		return error_raise(error, ERROR_NOT_RUNNING,
				   "the container has stopped, and its overlay is gone; "
				   "oci-run --changes would have kept it");

	struct sandbox_ref ref = sandbox_ref_of(host, &state);
	return walk_sentry(walk, &ref, error);
}

struct omissions {
	const struct walk *walk;
	struct error *error;
	int result;
};

static void visit_omission(void *context, const char *reason)
{
	struct omissions *omissions = context;
	const struct walk *walk = omissions->walk;
	struct change change = { CHANGE_OMITTED, .path = "", .target = reason, .same_as = "" };
	struct change_data data = change_data_of(-1, &change);

	omissions->result =
		omissions->result ?: walk->visit(walk->context, &change, &data, omissions->error);
}

/* Only a sentry can read the state, in which a memory overlay is saved. */
static int walk_saved_state(const struct walk *walk, const struct sandbox_host *host,
			    const char *folder, struct error *error)
{
	AUTO(image_fini) struct image image = IMAGE_INIT;
	struct omissions omissions = { walk, error, 0 };
	struct sandbox_host listening = *host;
	AUTO(scratch_fini) struct scratch scratch = { 0 };

	listening.warn = visit_omission;
	listening.context = &omissions;

	int result = image_salvage(&image, folder, &(struct error){ 0 }, error)
			     ?: scratch_load_files(&scratch, &listening, &image, error);

	scratch.host.warn = NULL;
	if (result == 0 && !image_is_own(&image))
		visit_omission(
			&omissions,
			"the snapshot was made elsewhere, so the folders beneath it are not read and "
			"its deletions are not listed: for those, diff a sandbox that is started "
			"with oci-run --from --files-only");
	return result ?: omissions.result ?: walk_container(walk, &scratch.host, SCRATCH_ID, error);
}

static int walk_snapshot(const struct walk *walk, const struct sandbox_host *host,
			 const char *folder, struct error *error)
{
	AUTO(image_fini) struct image image = IMAGE_INIT;
	int result = image_open_files(&image, folder, error);

	if (result < 0)
		return result;
	if (image.files < 0)
		return walk_saved_state(walk, host, folder, error);

	AUTO(close) int bases = open_bases(host, &image);
	return walk_store(walk, &(struct layer_store){ -1, image.files, bases }, error);
}

int sandbox_changes(const struct sandbox_host *host, const struct changes_request *request,
		    change_visitor *visit, void *context, struct error *error)
{
	struct walk walk = { request->contents, visit, context };

	return request->snapshot ? walk_snapshot(&walk, host, request->snapshot, error)
				 : walk_container(&walk, host, request->id, error);
}

static int add_container_bases(struct buffer *bases, const struct sandbox_host *host,
			       const char *id, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(layer_store_close) struct layer_store store = LAYER_STORE_INIT;
	AUTO(message_release) struct message origin = { 0 };
	int result = sandbox_state(host, id, &state, error);

	if (result == 0 && state.work_folder)
		result = layer_store_open(&store, state.work_folder, error);
	if (result < 0 || state.work_folder)
		return store.bases < 0 ? result : io_read_all(store.bases, bases);

	/* The warden has none for a container that joined a pod. */
	struct sandbox_ref ref = sandbox_ref_of(host, &state);
	if (control_ask(&ref, CONTROL_NEW, MESSAGE_ORIGIN, 0, &origin, &(struct error){ 0 }) == 0)
		add_bases(bases, &origin.body);
	return 0;
}

int sandbox_bases(const struct sandbox_host *host, const struct changes_request *request,
		  struct buffer *bases, struct error *error)
{
	AUTO(image_fini) struct image image = IMAGE_INIT;
	int result = request->snapshot ? image_open_files(&image, request->snapshot, error)
				       : add_container_bases(bases, host, request->id, error);

	if (result == 0 && request->snapshot)
		add_snapshot_bases(bases, host, &image);
	return result ?: bases->failed ? -ENOMEM : 0;
}
