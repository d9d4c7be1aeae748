#include "picket/lifecycle.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/hostfile.h"
#include "oci/cgroup_pod.h"
#include "picket/hooks.h"
#include "picket/pod.h"
#include "picket/report.h"

#define PID_FILE_MODE 0644
#define EXIT_PATIENCE_MS 10000
#define LAST_WORDS_PATIENCE_MS 500

struct sandbox_ref lifecycle_ref(const struct oci_state *state)
{
	return (struct sandbox_ref){
		.folder = state->warden.pid ? state->folder : state->sandbox_folder,
		.id = state->id,
		.is_member = state->sandbox && strcmp(state->sandbox, state->id) != 0
	};
}

int lifecycle_write_pid(const char *path, pid_t pid, struct error *error)
{
	char text[sizeof("-2147483648")];

	if (!path || !*path)
		return 0;
	snprintf(text, sizeof(text), "%d", pid);

	int status = hostfile_replace(path, text, PID_FILE_MODE);

	return status < 0 ? error_set(error, -EIO, "--pid-file %s: %s", path, strerror(-status))
			  : 0;
}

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

static int cgroup_prepare(struct oci_state *state, const struct lifecycle_request *request,
			  struct error *error)
{
	struct cgroup_request wanted = {
		.id = state->id,
		.path = request->config->cgroups_path,
		.resources = &request->config->resources,
		/* A sandbox that lives for one command cannot be asked for statistics later. */
		.optional = !request->config->bundle,
		.systemd = request->systemd_cgroup,
	};
	int status = cgroup_plan(&state->cgroup, &wanted, error);

	if (status == 0)
		status = oci_state_save(state, error);
	if (status == 0)
		status = cgroup_create(&state->cgroup, &wanted, error);
	if (status == 0 && !lifecycle_ref(state).is_member)
		status = cgroup_plan_sentry(&state->sentry_cgroup, &state->cgroup, error);
	/* ENOENT and EACCES would read as faults of the command. */
	return status < 0 ? -EIO : 0;
}

static int sandbox_prepare(struct oci_state *state, const struct lifecycle_request *request,
			   const struct pod *pod, struct error *error)
{
	struct sandbox_request wanted = {
		.ref = lifecycle_ref(state),
		.config = request->config,
		.settings = request->settings,
		.cgroup = &state->cgroup,
		.sentry_cgroup = &state->sentry_cgroup,
		.ties = pod->ties,
		.io = request->io,
		.extras = request->extras,
	};
	struct sandbox_pids pids = { 0 };
	int status = sandbox_create(&wanted, &pids, error);

	if (status == 0)
		state->stand_in = oci_pid_of(pids.stand_in);
	if (pids.warden)
		state->warden = oci_pid_of(pids.warden);
	return status;
}

static int creation_hooks_run(struct oci_state *state, struct error *error)
{
	static const enum oci_hook_stage stages[] = {
		OCI_HOOK_PRESTART,
		OCI_HOOK_CREATE_RUNTIME,
		OCI_HOOK_CREATE_CONTAINER,
	};
	int status = 0;

	for (size_t i = 0; i < ARRAY_SIZE(stages) && status == 0; i++) {
		if (state->hooks[stages[i]].count > 0)
			status = oci_state_save(state, error);
		if (status == 0)
			status = hooks_run(state, stages[i], error);
	}
	return status;
}

static int container_build(struct oci_state *state, const struct lifecycle_request *request,
			   const struct pod *pod, struct error *error)
{
	int status = pod_enter(pod, state, error) ?: cgroup_prepare(state, request, error);

	if (status == 0)
		status = sandbox_prepare(state, request, pod, error);
	cgroup_settle(&state->cgroup);
	if (status == 0)
		status = creation_hooks_run(state, error);
	if (status < 0)
		return status;
	state->status = OCI_CREATED;
	status = oci_state_save(state, error);
	return status < 0 ? status
			  : lifecycle_write_pid(request->pid_file, state->stand_in.pid, error);
}

/* Makes sure that a process of ours is gone, and reaps it if it is our child. */
static int process_end(const struct oci_pid *process, struct error *error)
{
	if (process->pid <= 0)
		return 0;
	if (oci_pid_signal(process, SIGKILL) == 0 && !oci_pid_wait(process, EXIT_PATIENCE_MS))
		return error_set(error, -EBUSY, "process %d does not exit", process->pid);
	waitpid(process->pid, NULL, WNOHANG);
	return 0;
}

static int stand_in_end(const struct oci_state *state, struct error *error)
{
	/* It may have a notice to print, before it exits by itself. */
	oci_pid_wait(&state->stand_in, LAST_WORDS_PATIENCE_MS);
	return process_end(&state->stand_in, error);
}

/* Deletes, and returns `outcome`: an exit status, or a failure whose words are the ones to keep. */
static int container_abandon(struct oci_state *state, int outcome)
{
	struct error error = { 0 };

	/* If someone has deleted it meanwhile, the id may be another's: only the pids are ours. */
	int status = oci_state_relock(state) ? lifecycle_delete(state, &error)
					     : stand_in_end(state, &error);

	if (state->warden.pid > 0)
		waitpid(state->warden.pid, NULL, WNOHANG);
	if (status < 0)
		report(REPORT_WARNING, "%s", error.text);
	return outcome;
}

int lifecycle_create(struct oci_state *state, const struct lifecycle_request *request,
		     struct error *error)
{
	const struct oci_config *config = request->config;
	AUTO(free) char *root = request->root ? strdup(request->root) : oci_state_default_root();
	AUTO(pod_fini) struct pod pod = POD_INIT;

	if (!root)
		return error_set(error, -ENOMEM, "out of memory");
	if (config->process.args.count == 0 && !request->extras.snapshot_dir)
		return error_set(error, -EINVAL, "config.json: \"process\" is missing");
	for (size_t i = 0; i < config->warnings.count; i++)
		report(REPORT_WARNING, "config.json: %s", config->warnings.items[i]);
	if (annotations_apply(request->settings, config, error) < 0 ||
	    pod_find(&pod, root, config, error) < 0 ||
	    oci_state_create(state, root, request->id, pod_sponsor_id(&pod), config, error) < 0)
		return -EINVAL;

	int status = container_build(state, request, &pod, error);

	if (status < 0)
		return container_abandon(state, status);
	report(REPORT_DEBUG, "created %s in sandbox %s, as pid %d", state->id, state->sandbox,
	       state->stand_in.pid);
	return 0;
}

static int sandbox_clear(const struct oci_state *state, struct error *error)
{
	int status = process_end(&state->warden, error);

	if (status == 0 && cgroup_exists(&state->sentry_cgroup))
		status = cgroup_destroy(&state->sentry_cgroup, error);
	return status;
}

static int container_stop(const struct oci_state *state, struct error *error)
{
	struct sandbox_ref ref = lifecycle_ref(state);
	struct error loss = { 0 };
	bool goes_on;

	if (sandbox_destroy(&ref, &goes_on, &loss) < 0)
		report(REPORT_WARNING, "%s", loss.text);
	return (goes_on ? 0 : sandbox_clear(state, error)) ?: stand_in_end(state, error);
}

int lifecycle_start(struct oci_state *state, struct error *error)
{
	struct sandbox_ref ref = lifecycle_ref(state);
	struct error ignored = { 0 };
	int status = hooks_run(state, OCI_HOOK_START_CONTAINER, error);

	if (status == 0)
		status = sandbox_start(&ref, error);
	if (status == 0 || status == -EALREADY) {
		state->status = OCI_RUNNING;
		status = oci_state_save(state, error);
	}
	oci_state_unlock(state);
	if (status == 0)
		status = hooks_run(state, OCI_HOOK_POSTSTART, error);
	if (status < 0)
		container_stop(state, &ignored);
	return status;
}

int lifecycle_delete(struct oci_state *state, struct error *error)
{
	struct error hook_error = { 0 };
	int status = container_stop(state, error);

	if (status == 0)
		status = cgroup_destroy(&state->cgroup, error);
	if (status == 0)
		status = oci_state_remove(state, error);
	if (status < 0)
		return status;
	state->status = OCI_STOPPED;
	if (hooks_run(state, OCI_HOOK_POSTSTOP, &hook_error) < 0)
		report(REPORT_WARNING, "%s", hook_error.text);
	return 0;
}

int lifecycle_run(const struct lifecycle_request *request, bool keep, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int status = lifecycle_create(&state, request, error);

	if (status < 0)
		return status;
	status = lifecycle_start(&state, error);
	if (status == 0 && !request->io.foreground)
		return 0;
	if (status == 0)
		status = sandbox_wait(state.stand_in.pid);
	return keep && status >= 0 ? status : container_abandon(&state, status);
}
