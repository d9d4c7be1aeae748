#include "shim/container.h"

#include <string.h>

#include "shim/events.h"
#include "shim/rootfs.h"

/* On cgroup v1 the news of an OOM comes before the kill is counted. */
#define OOM_RECHECK (100 * NS_PER_MS)

static struct list containers = LIST_INIT(containers);

bool shim_containers_remain(void)
{
	return !list_is_empty(&containers);
}

static struct shim_container *shim_container_find(const char *id)
{
	list_for_each(struct shim_container, container, &containers, link)
		if (strcmp(container->id, id) == 0)
			return container;
	return NULL;
}

int shim_run_find(const char *id, const char *exec_id, struct shim_run **run, struct error *error)
{
	struct shim_container *container = shim_container_find(id);

	if (!container)
		return error_raise(error, ERROR_NOT_FOUND, "container %s does not exist", id);
	list_for_each(struct shim_run, candidate, &container->runs, link) {
		if (strcmp(candidate->exec_id, exec_id) == 0) {
			*run = shim_run_get(candidate);
			return 0;
		}
	}
	return error_raise(error, ERROR_NOT_FOUND, "process %s does not exist", exec_id);
}

struct shim_container *shim_container_get(struct shim_container *container)
{
	container->references++;
	return container;
}

static void stop_observing(struct shim_container *container)
{
	timer_cancel(&container->oom_timer);
	if (container->oom_watch.active) {
		watch_remove(&container->oom_watch);
		close(container->oom_watch.fd);
	}
}

void shim_container_put(struct shim_container *container)
{
	if (--container->references > 0)
		return;
	stop_observing(container);
	cgroup_fini(&container->cgroup);
	free(container->id);
	free(container->bundle);
	free(container->policy);
	free(container->checkpoint);
	free(container);
}

void shim_container_check_oom(struct shim_container *container)
{
	Wire__ContainerTarget event = WIRE__CONTAINER_TARGET__INIT;
	uint64_t kills = cgroup_oom_kills(&container->cgroup);

	if (kills <= container->oom_kills)
		return;
	container->oom_kills = kills;
	event.id = container->id;
	events_publish("/tasks/oom", "TaskOOM", &event.base);
}

static void oom_recheck(struct timer *timer)
{
	shim_container_check_oom(container_of(timer, struct shim_container, oom_timer));
}

static void oom_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct shim_container *container = container_of(watch, struct shim_container, oom_watch);
	char news[PAGE_SIZE];

	if (read(watch->fd, news, sizeof(news)) < 0 && errno != EAGAIN) {
		stop_observing(container);
		return;
	}
	shim_container_check_oom(container);
	timer_arm(&container->oom_timer, clock_now() + OOM_RECHECK, oom_recheck);
}

/* A container without a cgroup, as when rootless, has no statistics and no OOM events. */
void shim_container_observe(struct shim_container *container)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct error ignored = { 0 };

	if (sandbox_state(runtime_host(), container->id, &state, &ignored) < 0)
		return;
	container->cgroup = state.cgroup;
	state.cgroup = (struct cgroup){ 0 };

	int fd = cgroup_oom_watch(&container->cgroup);
	if (fd >= 0 && watch_add(&container->oom_watch, fd, EPOLLIN, oom_ready) < 0)
		close(fd);
}

static int configure(struct shim_container *container, const Wire__Create *request)
{
	AUTO(message_free)
	Wire__RuntimeOptions *options = message_unpack_any(
		&wire__runtime_options__descriptor, request->options, "runtimeoptions.v1.Options");

	container->id = strdup(request->id);
	container->bundle = strdup(request->bundle);
	if (!container->id || !container->bundle)
		return -ENOMEM;
	if (options && options->config_path[0] &&
	    !(container->policy = strdup(options->config_path)))
		return -ENOMEM;
	if (request->checkpoint[0] && !(container->checkpoint = strdup(request->checkpoint)))
		return -ENOMEM;
	return 0;
}

static void dismantle(struct shim_container *container)
{
	if (!list_is_linked(&container->link))
		return;
	stop_observing(container);
	if (container->mounted)
		rootfs_unmount(container->bundle);
	list_for_each_safe(struct shim_run, run, &container->runs, link)
		shim_run_remove(run);
	list_remove(&container->link);
	shim_container_put(container);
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

static pid_t build(struct shim_container *container, const Wire__Create *request,
		   struct error *error)
{
	struct shim_run *added = shim_run_add(container, "", request->input, request->output,
					      request->errors, request->terminal);
	if (!added)
		return -ENOMEM;
	AUTO(shim_run_put) struct shim_run *first = shim_run_get(added);

	first->starting = true;

	int result = rootfs_mount(request->bundle, request->rootfs, request->n_rootfs, error);

	container->mounted = result == 0 && request->n_rootfs > 0;
	if (result == 0 && !container->checkpoint)
		result = shim_run_launch(first, error);
	if (result == 0)
		publish_create(request, first->stand_in.pid);
	first->starting = false;
	waitq_wake(&first->changed, WAIT_ANY);
	return result < 0 ? result : first->stand_in.pid;
}

pid_t shim_container_create(const char *namespace, const Wire__Create *request, struct error *error)
{
	if (shim_container_find(request->id))
		return error_raise(error, ERROR_EXISTS, "container %s already exists", request->id);
	struct shim_container *container = calloc(1, sizeof(*container));
	if (!container)
		return -ENOMEM;
	container->references = 1;
	container->namespace = namespace;
	list_init(&container->runs);

	pid_t result = configure(container, request);
	if (result == 0) {
		list_append(&containers, &shim_container_get(container)->link);
		result = build(container, request, error);
		if (result < 0)
			dismantle(container);
	}
	shim_container_put(
		container); // NOLINT(clang-analyzer-unix.Malloc): the list had its own reference
	return result;
}

int shim_container_delete(struct shim_run *first, struct error *error)
{
	struct shim_container *container = first->container;
	Wire__DeleteEvent event = WIRE__DELETE_EVENT__INIT;

	int result = runtime_apply(runtime_delete, container->id, error);
	if (result < 0)
		return result;
	if (first->stand_in.pid)
		shim_run_wait(first);
	dismantle(container);

	Wire__Timestamp exited_at = message_time(first->exit_time);
	event.id = container->id; // NOLINT(clang-analyzer-unix.Malloc): `first` holds a reference
	event.pid = first->stand_in.pid;
	event.exit_status = first->status;
	event.exited_at = &exited_at;
	events_publish("/tasks/delete", "TaskDelete", &event.base);
	return 0;
}
