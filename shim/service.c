#include "shim/service.h"

#include <string.h>

#include "shim/container.h"
#include "shim/events.h"
#include "shim/metrics.h"

static int reply(struct service_call *call, const ProtobufCMessage *message)
{
	message_pack(message, &call->reply);
	return call->reply.failed ? -ENOMEM : 0;
}

static int reply_pid(struct service_call *call, pid_t pid)
{
	Wire__Pid message = WIRE__PID__INIT;

	message.pid = pid;
	return pid < 0 ? pid : reply(call, &message.base);
}

static char *id_of(const struct service_call *call)
{
	return call->run->container->id;
}

static void announce(const char *topic, const char *type, char *id, char *detail)
{
	Wire__ProcessTarget event = WIRE__PROCESS_TARGET__INIT;

	event.id = id;
	event.exec_id = detail;
	events_publish(topic, type, &event.base);
}

static int serve_create(struct service_call *call)
{
	return reply_pid(call, shim_container_create(call->namespace, call->request, &call->error));
}

static int serve_start(struct service_call *call)
{
	int result = shim_run_start(call->run, &call->error);

	return result < 0 ? result : reply_pid(call, call->run->stand_in.pid);
}

static int serve_exec(struct service_call *call)
{
	const Wire__Exec *request = call->request;
	AUTO(shim_run_put) struct shim_run *twin = NULL;
	struct error ignored = { 0 };

	if (shim_run_find(request->id, request->exec_id, &twin, &ignored) == 0)
		return error_raise(&call->error, ERROR_EXISTS, "process %s already exists",
				   request->exec_id);
	if (call->run->phase == WIRE__PHASE__STOPPED)
		return error_raise(&call->error, ERROR_WRONG_STATUS,
				   "cannot exec in a stopped container");
	if (!request->spec)
		return error_raise(&call->error, ERROR_INVALID, "the exec has no process");

	struct shim_run *run = shim_run_add(call->run->container, request->exec_id, request->input,
					    request->output, request->errors, request->terminal);
	if (!run)
		return -ENOMEM;
	buffer_add(&run->spec, request->spec->value.data, request->spec->value.len);
	announce("/tasks/exec-added", "TaskExecAdded", request->id, request->exec_id);
	return 0;
}

static int serve_state(struct service_call *call)
{
	int result = shim_run_await_pid(call->run, &call->error);
	if (result < 0)
		return result;

	const struct shim_run *run = call->run;
	const struct shim_run *first = list_first(&run->container->runs, struct shim_run, link);
	Wire__Timestamp exited_at = message_time(run->exit_time);
	Wire__State state = WIRE__STATE__INIT;

	state.id = shim_run_is_first(run) ? id_of(call) : run->exec_id;
	state.exec_id = run->exec_id;
	state.bundle = run->container->bundle;
	state.pid = run->stand_in.pid;
	state.phase = run->phase;
	if (run->phase == WIRE__PHASE__RUNNING && first->phase == WIRE__PHASE__PAUSED)
		state.phase = WIRE__PHASE__PAUSED;
	state.input = run->streams.names[STDIN_FILENO];
	state.output = run->streams.names[STDOUT_FILENO];
	state.errors = run->streams.names[STDERR_FILENO];
	state.terminal = run->streams.terminal;
	state.exit_status = run->status;
	state.exited_at = run->exited ? &exited_at : NULL;
	return reply(call, &state.base);
}

static int serve_wait(struct service_call *call)
{
	Wire__Waited waited = WIRE__WAITED__INIT;

	shim_run_wait(call->run);
	Wire__Timestamp exited_at = message_time(call->run->exit_time);
	waited.exit_status = call->run->status;
	waited.exited_at = &exited_at;
	return reply(call, &waited.base);
}

static int serve_delete(struct service_call *call)
{
	struct shim_run *run = call->run;
	Wire__Deleted deleted = WIRE__DELETED__INIT;

	if (run->starting || run->phase == WIRE__PHASE__RUNNING ||
	    run->phase == WIRE__PHASE__PAUSED)
		return error_raise(&call->error, ERROR_WRONG_STATUS,
				   "cannot delete a running process");
	int result = shim_run_is_first(run) ? shim_container_delete(run, &call->error) : 0;
	if (result < 0)
		return result;
	shim_run_remove(run);

	Wire__Timestamp exited_at = message_time(run->exit_time);
	deleted.pid = run->stand_in.pid;
	deleted.exit_status = run->status;
	deleted.exited_at = &exited_at;
	return reply(call, &deleted.base);
}

static int serve_kill(struct service_call *call)
{
	const Wire__Kill *request = call->request;

	return shim_run_kill(call->run, request->signal, request->all, &call->error);
}

/* The stand-ins are the only pids that mean anything to containerd's clients. */
static int serve_pids(struct service_call *call)
{
	list_for_each(struct shim_run, run, &call->run->container->runs, link) {
		Wire__Pid process = WIRE__PID__INIT;
		Wire__Pids one = WIRE__PIDS__INIT;

		process.pid = run->stand_in.pid;
		one.processes = (Wire__Pid *[]){ &process };
		one.n_processes = run->stand_in.pid && !run->exited;
		/* Messages laid end to end read as one, with their lists joined. */
		message_pack(&one.base, &call->reply);
	}
	return call->reply.failed ? -ENOMEM : 0;
}

static int change_phase(struct service_call *call, runtime_operation *operation, Wire__Phase phase)
{
	int result = runtime_apply(operation, id_of(call), &call->error);

	if (result == 0 && call->run->phase != WIRE__PHASE__STOPPED)
		call->run->phase = phase;
	return result;
}

static int serve_pause(struct service_call *call)
{
	int result = change_phase(call, sandbox_pause, WIRE__PHASE__PAUSED);

	if (result == 0)
		announce("/tasks/paused", "TaskPaused", id_of(call), "");
	return result;
}

static int serve_resume(struct service_call *call)
{
	int result = change_phase(call, sandbox_resume, WIRE__PHASE__RUNNING);

	if (result == 0)
		announce("/tasks/resumed", "TaskResumed", id_of(call), "");
	return result;
}

static int serve_checkpoint(struct service_call *call)
{
	const Wire__Checkpoint *request = call->request;
	AUTO(message_free)
	Wire__CheckpointOptions *options =
		message_unpack_any(&wire__checkpoint_options__descriptor, request->options,
				   "containerd.runc.v1.CheckpointOptions");
	char *path = options && options->image_path[0] ? options->image_path : request->path;
	struct checkpoint_request wanted = { id_of(call), path, !options || !options->exit };
	int result = runtime_checkpoint(&wanted, &call->error);

	if (result == 0)
		announce("/tasks/checkpointed", "TaskCheckpointed", id_of(call), path);
	return result;
}

static int serve_update(struct service_call *call)
{
	const Wire__Any *resources = ((const Wire__Update *)call->request)->resources;

	if (!resources)
		return error_raise(&call->error, ERROR_INVALID, "the update has no resources");
	return runtime_update(id_of(call), resources->value, &call->error);
}

static int serve_resize(struct service_call *call)
{
	const Wire__Resize *request = call->request;

	return streams_resize(&call->run->streams, request->width, request->height, &call->error);
}

static int serve_close_input(struct service_call *call)
{
	if (((const Wire__CloseInput *)call->request)->input)
		streams_close_input(&call->run->streams);
	return 0;
}

static int serve_stats(struct service_call *call)
{
	const struct cgroup *cgroup = &call->run->container->cgroup;
	AUTO(buffer_fini) struct buffer metrics = { 0 };
	Wire__Any any = WIRE__ANY__INIT;
	Wire__Stats stats = WIRE__STATS__INIT;

	if (cgroup->folders.count == 0)
		return error_raise(&call->error, ERROR_NOT_FOUND, "the container has no cgroup");
	any.type_url = (char *)metrics_pack(cgroup, &metrics);
	any.value = (ProtobufCBinaryData){ metrics.size, (uint8_t *)metrics.data };
	stats.stats = &any;
	return metrics.failed ? -ENOMEM : reply(call, &stats.base);
}

/* This is also how containerd asks whether a shim is alive, so it needs no container. */
static int serve_connect(struct service_call *call)
{
	const Wire__ContainerTarget *request = call->request;
	AUTO(shim_run_put) struct shim_run *first = NULL;
	Wire__Connected connected = WIRE__CONNECTED__INIT;

	connected.shim_pid = getpid();
	if (shim_run_find(request->id, "", &first, &call->error) == 0 &&
	    shim_run_await_pid(first, &call->error) == 0)
		connected.task_pid = first->stand_in.pid;
	return reply(call, &connected.base);
}

/* containerd asks after each container of a pod. */
static int serve_shutdown(struct service_call *call)
{
	call->is_last = !shim_containers_remain();
	return 0;
}

enum target {
	TARGET_NONE,
	TARGET_CONTAINER,
	TARGET_PROCESS
};

static const struct method {
	const char *name;
	const ProtobufCMessageDescriptor *request;
	enum target target;
	int (*serve)(struct service_call *call);
} methods[] = {
	{ "Create", &wire__create__descriptor, TARGET_NONE, serve_create },
	{ "Start", &wire__process_target__descriptor, TARGET_PROCESS, serve_start },
	{ "Exec", &wire__exec__descriptor, TARGET_CONTAINER, serve_exec },
	{ "State", &wire__process_target__descriptor, TARGET_PROCESS, serve_state },
	{ "Wait", &wire__process_target__descriptor, TARGET_PROCESS, serve_wait },
	{ "Delete", &wire__process_target__descriptor, TARGET_PROCESS, serve_delete },
	{ "Kill", &wire__kill__descriptor, TARGET_PROCESS, serve_kill },
	{ "Pids", &wire__container_target__descriptor, TARGET_CONTAINER, serve_pids },
	{ "Pause", &wire__container_target__descriptor, TARGET_CONTAINER, serve_pause },
	{ "Resume", &wire__container_target__descriptor, TARGET_CONTAINER, serve_resume },
	{ "Checkpoint", &wire__checkpoint__descriptor, TARGET_CONTAINER, serve_checkpoint },
	{ "Update", &wire__update__descriptor, TARGET_CONTAINER, serve_update },
	{ "ResizePty", &wire__resize__descriptor, TARGET_PROCESS, serve_resize },
	{ "CloseIO", &wire__close_input__descriptor, TARGET_PROCESS, serve_close_input },
	{ "Stats", &wire__container_target__descriptor, TARGET_CONTAINER, serve_stats },
	{ "Connect", &wire__container_target__descriptor, TARGET_NONE, serve_connect },
	{ "Shutdown", &wire__container_target__descriptor, TARGET_NONE, serve_shutdown },
};

static const struct method *method_find(const Wire__Request *request)
{
	if (strcmp(request->service, "containerd.task.v2.Task") != 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (strcmp(request->method, methods[i].name) == 0)
			return &methods[i];
	return NULL;
}

static const char *string_field(const ProtobufCMessage *message, const char *name)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);

	return *(char *const *)((const char *)message + field->offset);
}

int service_dispatch(struct service_call *call, const Wire__Request *request)
{
	const struct method *method = method_find(request);
	if (!method)
		return error_set(&call->error, -ENOSYS, "no method %s/%s", request->service,
				 request->method);

	AUTO(message_free)
	ProtobufCMessage *message = message_unpack(method->request, request->payload);
	if (!message)
		return error_raise(&call->error, ERROR_INVALID, "malformed %s request",
				   method->name);

	AUTO(shim_run_put) struct shim_run *run = NULL;
	if (method->target != TARGET_NONE) {
		const char *exec_id =
			method->target == TARGET_PROCESS ? string_field(message, "exec_id") : "";
		int result =
			shim_run_find(string_field(message, "id"), exec_id, &run, &call->error);
		if (result < 0)
			return result;
	}
	call->request = message;
	call->run = run;
	return method->serve(call);
}
