#include "creator/container.h"

#include <sys/sysinfo.h>

#include "base/auto.h"
#include "creator/denials.h"
#include "creator/hooks.h"
#include "creator/limits.h"
#include "creator/pod.h"
#include "creator/run.h"
#include "creator/work.h"
#include "oci/cgroup_pod.h"
#include "policy/host_socket.h"
#include "sandbox/flags.h"
#include "sandbox/parts.h"
#include "snapshot/parent.h"

static uint64_t default_disk(const struct oci_config *config)
{
	struct sysinfo host = { 0 };

	if (config->resources.memory_limit.value > 0)
		return config->resources.memory_limit.value / 2;
	sysinfo(&host);
	return host.totalram / 2 * host.mem_unit;
}

static int annotations_apply(struct settings *settings, const struct oci_config *config,
			     struct error *error)
{
	const struct oci_pairs *annotations = &config->annotations;
	int status = 0;

	/* The default is a limit too, which an annotation may only lower. */
	if (!settings->disk && oci_pairs_get(annotations, SETTINGS_ANNOTATION_PREFIX "disk"))
		settings->disk = default_disk(config);
	for (size_t i = 0; i < annotations->count && status == 0; i++)
		status = settings_annotate(settings, annotations->items[i].key,
					   annotations->items[i].value, error);
	return status;
}

static bool has_socket_mount(const struct oci_config *config, const char *path)
{
	for (size_t i = 0; i < config->mount_count; i++)
		if (strcmp(config->mounts[i].type, HOST_SOCKET_MOUNT) == 0 &&
		    strcmp(config->mounts[i].source ?: "", path) == 0)
			return true;
	return false;
}

/* A config that comes from a snapshot or a restart has them already. */
static int sockets_mount(struct oci_config *config, const struct strv *sockets, struct error *error)
{
	struct host_socket socket;
	int status = 0;

	for (size_t i = 0; i < sockets->count && status == 0; i++) {
		status = host_socket_parse(sockets->items[i], &socket, error);
		if (status == 0 && !has_socket_mount(config, socket.guest))
			status = oci_config_add_mount(config, socket.guest, HOST_SOCKET_MOUNT,
						      socket.guest, NULL, error);
	}
	return status;
}

static int cgroup_prepare(struct oci_state *state, struct creation *creation, struct error *error)
{
	int status = limits_impose(state, creation, error);

	if (status == 0 && !sandbox_ref_of(&creation->host, state).joins)
		status = cgroup_plan_sentry(&state->sentry_cgroup, &state->cgroup, error);
	return status;
}

static struct sandbox_request request_of(const struct oci_state *state,
					 const struct creation *creation, const struct pod *pod)
{
	return (struct sandbox_request){
		.ref = sandbox_ref_of(&creation->host, state),
		.config = &creation->config,
		.settings = &creation->settings,
		.cgroup = &state->cgroup,
		.sentry_cgroup = &state->sentry_cgroup,
		.ties = pod->ties,
		.io = creation->create.io,
		.extras = creation->create.extras,
	};
}

static int sandbox_prepare(struct oci_state *state, const struct sandbox_request *request,
			   struct error *error)
{
	struct run_pids pids = { 0 };
	int status = run_make_first(request, &pids, error);

	state->stand_in = oci_pid_of(pids.stand_in);
	if (pids.warden)
		state->warden = oci_pid_of(pids.warden);
	return status;
}

static int container_build(struct oci_state *state, struct creation *creation,
			   const struct pod *pod, struct error *error)
{
	int status = flags_save(state, &creation->settings.flags, error) ?: pod_enter(pod, state, error) ?: cgroup_prepare(state, creation, error);
	AUTO(close) int home = -1;

	status = status ?: work_prepare(state, creation, &home, error);

	struct sandbox_request request = request_of(state, creation, pod);
	status = status ?: sandbox_prepare(state, &request, error);
	cgroup_settle(&state->cgroup);
	status = status ?: creation_hooks_run(&creation->host, state, error) ?: work_commit(state, &request, error);
	if (status < 0)
		return status;
	if (extras_restoration(&creation->create.extras) == RESTORE_ALL)
		parent_remember(state->folder, creation->create.extras.snapshot);
	state->status = OCI_CREATED;
	return oci_state_save(state, error)
		       ?: run_write_pid(creation->create.pid_file, state->stand_in.pid, error);
}

static void container_abandon(const struct sandbox_host *host, struct oci_state *state)
{
	struct error error = { 0 };

	/* If someone has deleted it meanwhile, the id may be another's: only the pids are ours. */
	int status = oci_state_is_removed(state) ? sandbox_end_stand_in(&state->stand_in, &error)
						 : sandbox_remove(host, state, &error);

	if (status < 0)
		sandbox_warn(host, "%s", error.text);
}

static int request_settle(struct creation *creation, struct error *error)
{
	const struct oci_config *config = &creation->config;

	if (config->process.args.count == 0 && !creation->create.extras.snapshot)
		return error_raise(error, ERROR_INVALID, "config.json: \"process\" is missing");
	for (size_t i = 0; i < config->warnings.count; i++)
		sandbox_warn(&creation->host, "config.json: %s", config->warnings.items[i]);

	/* These run before the first process does, and a restored one has run already. */
	if (creation->create.extras.snapshot)
		creation->config.hooks[OCI_HOOK_START_CONTAINER].count = 0;

	/* The settings of a restart have the annotations in them, and whatever was updated since.
	 */
	int status = creation->create.extras.restarts
			     ? 0
			     : annotations_apply(&creation->settings, config, error);

	status = status ?: denials_resolve(&creation->settings, config, error);
	status = status ?: sockets_mount(&creation->config, &creation->settings.socket, error);

	if (status < 0)
		error->kind = ERROR_INVALID;
	return status;
}

static void leave_unit(const struct sandbox_host *host)
{
	struct error problem = { 0 };

	if (cgroup_leave_unit(&problem) < 0)
		sandbox_warn(host, "it will end with this login or service: %s", problem.text);
}

int creator_create(struct creation *creation, struct error *error)
{
	const struct oci_config *config = &creation->config;
	const char *root = creation->host.root;
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(pod_fini) struct pod pod = POD_INIT;
	int status = request_settle(creation, error) ?: pod_find(&pod, root, config, error);

	status = status ?: work_settle(creation, pod_sponsor_id(&pod) != NULL, error);
	if (status == 0 && creation->create.extras.detached)
		leave_unit(&creation->host);
	if (status == 0)
		status = oci_state_create(&state, root, creation->create.id, pod_sponsor_id(&pod),
					  config, error);
	if (status < 0)
		return status;
	status = container_build(&state, creation, &pod, error);
	if (status < 0) {
		work_abandon(&state, creation);
		container_abandon(&creation->host, &state);
	}
	return status;
}
