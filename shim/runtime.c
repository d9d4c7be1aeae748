#include "shim/runtime.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "policy/settings.h"
#include "shim/blocking.h"

#define STATE_FOLDER "/run/containerd/picket"

/* The arguments of any one operation, on their way to a worker. */
struct call {
	const char *id;
	runtime_operation *operation;
	const struct runtime_bundle *bundle;
	const struct sandbox_io *io;
	struct sandbox_run *run;
	const void *json;
	size_t json_size;
	int signo;
	bool all;
	const struct checkpoint_request *checkpoint;
};

/* containerd copies standard error to its log. */
static void log_warning(UNUSED void *context, const char *text)
{
	warnx("warning: %s", text);
}

static char root[PATH_MAX];
static struct sandbox_host host = { .root = root, .warn = log_warning };

int runtime_init(const char *namespace, struct error *error)
{
	if (snprintf(root, sizeof(root), STATE_FOLDER "/%s", namespace) >= (int)sizeof(root))
		return error_raise(error, ERROR_INVALID, "the namespace's name is too long");
	return 0;
}

int runtime_init_server(const char *namespace, struct error *error)
{
	return runtime_init(namespace, error) ?: sandbox_host_pin(&host, error);
}

const struct sandbox_host *runtime_host(void)
{
	return &host;
}

/* The systemd driver's paths read SLICE:PREFIX:NAME. */
static bool is_systemd_path(const char *path)
{
	return path && path[0] != '/' && strchr(path, ':') != strrchr(path, ':');
}

static int work_create(void *argument, struct error *error)
{
	const struct call *call = argument;
	const struct runtime_bundle *bundle = call->bundle;
	struct settings settings = { .policy = bundle->policy ? strdup(bundle->policy) : NULL };
	struct oci_config config = { 0 };
	int result = bundle->policy && !settings.policy ? -ENOMEM : 0;

	result = result ?: settings_resolve(&settings, OVERLAY_NONE, error);
	result = result ?: oci_config_load(&config, bundle->folder, error);

	struct create_request request = {
		.id = bundle->id,
		.config = &config,
		.settings = &settings,
		.systemd_cgroup = is_systemd_path(config.cgroups_path),
		.snapshot_folder = bundle->snapshot,
		.io = *call->io,
	};

	result = result ?: sandbox_create(&host, &request, call->run, error);
	oci_config_fini(&config);
	settings_fini(&settings);
	return result;
}

int runtime_create(const struct runtime_bundle *bundle, const struct sandbox_io *io,
		   struct sandbox_run *run, struct error *error)
{
	return blocking_run(work_create, &(struct call){ .bundle = bundle, .io = io, .run = run },
			    error);
}

static int work_exec(void *argument, struct error *error)
{
	const struct call *call = argument;
	struct oci_process process = { 0 };
	struct exec_request request = { .id = call->id, .process = &process, .io = *call->io };
	struct strv warnings = { 0 };
	int result = oci_process_parse(&process, call->json, call->json_size, &warnings, error);

	for (size_t i = 0; result == 0 && i < warnings.count; i++)
		log_warning(NULL, warnings.items[i]);
	result = result ?: sandbox_exec(&host, &request, call->run, error);
	strv_fini(&warnings);
	oci_process_fini(&process);
	return result;
}

int runtime_exec(const char *id, const struct buffer *process, const struct sandbox_io *io,
		 struct sandbox_run *run, struct error *error)
{
	struct call call = {
		.id = id, .json = process->data, .json_size = process->size, .io = io, .run = run
	};

	return blocking_run(work_exec, &call, error);
}

static int work_apply(void *argument, struct error *error)
{
	const struct call *call = argument;

	return call->operation(&host, call->id, error);
}

int runtime_apply(runtime_operation *operation, const char *id, struct error *error)
{
	return blocking_run(work_apply, &(struct call){ .id = id, .operation = operation }, error);
}

int runtime_delete(const struct sandbox_host *own, const char *id, struct error *error)
{
	return sandbox_delete(own, id, DELETE_FORCE, error);
}

static int work_kill(void *argument, struct error *error)
{
	const struct call *call = argument;

	return sandbox_kill(&host, call->id, call->signo, call->all, error);
}

int runtime_kill(const char *id, int signo, bool all, struct error *error)
{
	return blocking_run(work_kill, &(struct call){ .id = id, .signo = signo, .all = all },
			    error);
}

static int work_checkpoint(void *argument, struct error *error)
{
	return sandbox_checkpoint(&host, ((const struct call *)argument)->checkpoint, error);
}

int runtime_checkpoint(const struct checkpoint_request *request, struct error *error)
{
	return blocking_run(work_checkpoint, &(struct call){ .checkpoint = request }, error);
}

static int work_update(void *argument, struct error *error)
{
	const struct call *call = argument;
	struct oci_resources resources = { 0 };
	int result = oci_resources_parse(&resources, call->json, call->json_size, error)
			     ?: sandbox_update(&host, call->id, &resources, error);

	oci_resources_fini(&resources);
	return result;
}

int runtime_update(const char *id, ProtobufCBinaryData resources, struct error *error)
{
	struct call call = { .id = id, .json = resources.data, .json_size = resources.len };

	return blocking_run(work_update, &call, error);
}
