#include "shim/workload.h"

#include <string.h>

#include "base/json.h"
#include "oci/state.h"
#include "shim/events.h"
#include "shim/rootfs.h"

/* On cgroup v1 the news of an OOM comes before the kill is counted. */
#define OOM_RECHECK (100 * NS_PER_MS)

static struct list workloads = LIST_INIT(workloads);

bool workloads_remain(void)
{
	return !list_is_empty(&workloads);
}

static struct workload *workload_find(const char *id)
{
	list_for_each(struct workload, workload, &workloads, link)
		if (strcmp(workload->runtime.id, id) == 0)
			return workload;
	return NULL;
}

int job_find(const char *id, const char *exec_id, struct job **job, struct error *error)
{
	struct workload *workload = workload_find(id);

	if (!workload)
		return error_set(error, -ESRCH, "container %s does not exist", id);
	list_for_each(struct job, candidate, &workload->jobs, link) {
		if (strcmp(candidate->exec_id, exec_id) == 0) {
			*job = job_get(candidate);
			return 0;
		}
	}
	return error_set(error, -ESRCH, "process %s does not exist", exec_id);
}

struct workload *workload_get(struct workload *workload)
{
	workload->references++;
	return workload;
}

static void stop_observing(struct workload *workload)
{
	timer_cancel(&workload->oom_timer);
	if (workload->oom_watch.active) {
		watch_remove(&workload->oom_watch);
		close(workload->oom_watch.fd);
	}
}

void workload_put(struct workload *workload)
{
	if (--workload->references > 0)
		return;
	stop_observing(workload);
	cgroup_fini(&workload->cgroup);
	runtime_fini(&workload->runtime);
	free(workload->checkpoint);
	free(workload);
}

void workload_check_oom(struct workload *workload)
{
	Wire__ContainerTarget event = WIRE__CONTAINER_TARGET__INIT;
	uint64_t kills = cgroup_oom_kills(&workload->cgroup);

	if (kills <= workload->oom_kills)
		return;
	workload->oom_kills = kills;
	event.id = workload->runtime.id;
	events_publish("/tasks/oom", "TaskOOM", &event.base);
}

static void oom_recheck(struct timer *timer)
{
	workload_check_oom(container_of(timer, struct workload, oom_timer));
}

static void oom_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct workload *workload = container_of(watch, struct workload, oom_watch);
	char news[PAGE_SIZE];

	if (read(watch->fd, news, sizeof(news)) < 0 && errno != EAGAIN) {
		stop_observing(workload);
		return;
	}
	workload_check_oom(workload);
	timer_arm(&workload->oom_timer, clock_now() + OOM_RECHECK, oom_recheck);
}

/* A container without a cgroup, as when rootless, has no statistics and no OOM events. */
void workload_observe(struct workload *workload)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct error ignored = { 0 };

	if (oci_state_open(&state, workload->runtime.root, workload->runtime.id, false, &ignored) <
	    0)
		return;
	workload->cgroup = state.cgroup;
	state.cgroup = (struct cgroup){ 0 };

	int fd = cgroup_oom_watch(&workload->cgroup);
	if (fd >= 0 && watch_add(&workload->oom_watch, fd, EPOLLIN, oom_ready) < 0)
		close(fd);
}

/* The systemd driver's paths read SLICE:PREFIX:NAME. Faults in the file are picket's to report. */
static bool wants_systemd(const char *bundle)
{
	AUTO(buffer_fini) struct buffer path = { 0 };
	struct error ignored = { 0 };

	buffer_printf(&path, "%s/config.json", bundle);
	struct json *config = path.failed ? NULL : json_load(path.data, &ignored);
	if (!config)
		return false;

	const char *cgroup = json_string(json_get(json_get(config, "linux"), "cgroupsPath"));
	bool wanted = cgroup && cgroup[0] != '/' && strchr(cgroup, ':') != strrchr(cgroup, ':');
	json_free(config);
	return wanted;
}

static int configure(struct workload *workload, const Wire__Create *request)
{
	AUTO(message_free)
	Wire__RuntimeOptions *options = message_unpack_any(
		&wire__runtime_options__descriptor, request->options, "runtimeoptions.v1.Options");

	if (runtime_init(&workload->runtime, workload->namespace, request->id, request->bundle) < 0)
		return -ENOMEM;
	workload->runtime.systemd_cgroup = wants_systemd(request->bundle);
	if (options && options->config_path[0] &&
	    !(workload->runtime.policy = strdup(options->config_path)))
		return -ENOMEM;
	if (request->checkpoint[0] && !(workload->checkpoint = strdup(request->checkpoint)))
		return -ENOMEM;
	return 0;
}

static void dismantle(struct workload *workload)
{
	if (!list_is_linked(&workload->link))
		return;
	stop_observing(workload);
	if (workload->mounted)
		rootfs_unmount(workload->runtime.bundle);
	list_for_each_safe(struct job, job, &workload->jobs, link)
		job_remove(job);
	list_remove(&workload->link);
	workload_put(workload);
}

static void publish_create(const Wire__Create *request, pid_t pid)
{
	Wire__Streams streams = WIRE__STREAMS__INIT;
	Wire__CreateEvent event = WIRE__CREATE_EVENT__INIT;

	streams.input = request->input;
	streams.output = request->output;
	streams.errors = request->errors;
	streams.terminal = request->terminal;
	event.id = request->id;
	event.bundle = request->bundle;
	event.n_rootfs = request->n_rootfs;
	event.rootfs = request->rootfs;
	event.streams = &streams;
	event.checkpoint = request->checkpoint;
	event.pid = pid;
	events_publish("/tasks/create", "TaskCreate", &event.base);
}

static pid_t build(struct workload *workload, const Wire__Create *request, struct error *error)
{
	struct job *added = job_add(workload, "", request->input, request->output, request->errors,
				    request->terminal);
	if (!added)
		return -ENOMEM;
	AUTO(job_put) struct job *first = job_get(added);

	int result = rootfs_mount(request->bundle, request->rootfs, request->n_rootfs, error);
	if (result < 0)
		return result;
	workload->mounted = request->n_rootfs > 0;

	first->starting = true;
	if (!workload->checkpoint)
		result = job_launch(first, RUNTIME_WORDS("create", "--bundle", request->bundle),
				    error);
	if (result == 0)
		publish_create(request, first->stand_in.pid);
	first->starting = false;
	waitq_wake(&first->changed, WAIT_ANY);
	return result < 0 ? result : first->stand_in.pid;
}

pid_t workload_create(const char *namespace, const Wire__Create *request, struct error *error)
{
	if (workload_find(request->id))
		return error_set(error, -EEXIST, "container %s already exists", request->id);
	struct workload *workload = calloc(1, sizeof(*workload));
	if (!workload)
		return -ENOMEM;
	workload->references = 1;
	workload->namespace = namespace;
	list_init(&workload->jobs);

	pid_t result = configure(workload, request);
	if (result == 0) {
		list_append(&workloads, &workload_get(workload)->link);
		result = build(workload, request, error);
		if (result < 0)
			dismantle(workload);
	}
	workload_put(
		workload); // NOLINT(clang-analyzer-unix.Malloc): the list had its own reference
	return result;
}

int workload_delete(struct job *first, struct error *error)
{
	struct workload *workload = first->workload;
	const struct runtime *runtime = &workload->runtime;
	Wire__DeleteEvent event = WIRE__DELETE_EVENT__INIT;

	int result =
		runtime_run(runtime, RUNTIME_WORDS("delete", "--force", runtime->id), NULL, error);
	if (result < 0)
		return result;
	if (first->stand_in.pid)
		job_wait(first);
	dismantle(workload);

	Wire__Timestamp exited_at = message_time(first->stand_in.exit_time);
	event.id = runtime->id; // NOLINT(clang-analyzer-unix.Malloc): `first` holds a reference
	event.pid = first->stand_in.pid;
	event.exit_status = first->stand_in.status;
	event.exited_at = &exited_at;
	events_publish("/tasks/delete", "TaskDelete", &event.base);
	return 0;
}
