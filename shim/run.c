#include "shim/container.h"

#include <signal.h>
#include <string.h>

#include "shim/blocking.h"
#include "shim/events.h"

struct shim_run *shim_run_add(struct shim_container *container, const char *exec_id,
			      const char *input, const char *output, const char *errors,
			      bool terminal)
{
	struct shim_run *run = calloc(1, sizeof(*run));
	if (!run)
		return NULL;

	run->references = 1;
	run->container = shim_container_get(container);
	run->exec_id = strdup(exec_id);
	run->phase = WIRE__PHASE__CREATED;
	waitq_init(&run->changed);
	if (streams_init(&run->streams, input, output, errors, terminal) < 0 || !run->exec_id) {
		shim_run_put(run);
		return NULL;
	}
	list_append(&container->runs, &run->link);
	return run;
}

struct shim_run *shim_run_get(struct shim_run *run)
{
	run->references++;
	return run;
}

void shim_run_put(struct shim_run *run)
{
	if (--run->references > 0)
		return;
	streams_fini(&run->streams);
	buffer_fini(&run->spec);
	shim_container_put(run->container);
	free(run->exec_id);
	free(run);
}

static void shim_run_stop(struct shim_run *run)
{
	run->phase = WIRE__PHASE__STOPPED;
	streams_release(&run->streams);
	waitq_wake(&run->changed, WAIT_ANY);
}

void shim_run_remove(struct shim_run *run)
{
	if (!list_is_linked(&run->link))
		return;
	/* One that never ran will not be seen to exit. */
	if (!run->stand_in.pid && !run->starting)
		shim_run_stop(run);
	list_remove(&run->link);
	shim_run_put(run);
}

void shim_run_wait(struct shim_run *run)
{
	while (run->phase != WIRE__PHASE__STOPPED)
		waitq_wait(&run->changed, WAIT_ANY, NO_DEADLINE);
}

int shim_run_await_pid(struct shim_run *run, struct error *error)
{
	while (run->starting && !run->stand_in.pid)
		waitq_wait(&run->changed, WAIT_ANY, NO_DEADLINE);
	return list_is_linked(&run->link)
		       ? 0
		       : error_raise(error, ERROR_NOT_FOUND, "the process is gone");
}

static void await_exit(void *argument)
{
	AUTO(shim_run_put) struct shim_run *run = argument;
	Wire__ExitEvent event = WIRE__EXIT_EVENT__INIT;

	run->status = blocking_reap(&run->stand_in);
	run->exit_time = clock_read(CLOCK_REALTIME);
	run->exited = true;
	while (run->starting)
		waitq_wait(&run->changed, WAIT_ANY, NO_DEADLINE);
	/* Kubernetes reports OOMKilled only if it hears of the OOM first. */
	shim_container_check_oom(run->container);

	Wire__Timestamp exited_at = message_time(run->exit_time);
	event.id = run->container->id;
	event.process_id = shim_run_is_first(run) ? event.id : run->exec_id;
	event.pid = run->stand_in.pid;
	event.exit_status = run->status;
	event.exited_at = &exited_at;
	events_publish("/tasks/exit", "TaskExit", &event.base);
	shim_run_stop(run);
}

static int adopt(struct shim_run *run, struct sandbox_run *made)
{
	blocking_disown(&made->warden);
	if (!fiber_start(await_exit, run)) {
		subprocess_end(&made->stand_in);
		return -ENOMEM;
	}
	shim_run_get(run)->stand_in = made->stand_in;
	if (shim_run_is_first(run))
		shim_container_observe(run->container);
	return 0;
}

static int make_process(struct shim_run *run, struct error *error)
{
	const struct shim_container *container = run->container;
	const struct streams *streams = &run->streams;
	struct runtime_bundle bundle = { container->id, container->bundle, container->policy,
					 container->checkpoint };
	struct sandbox_io io = { .fds = streams->fds,
				 .fd_count = streams->terminal ? 0 : STREAM_COUNT,
				 .console_socket = streams->console_path };
	struct sandbox_run made = { 0 };
	int result = shim_run_is_first(run)
			     ? runtime_create(&bundle, &io, &made, error)
			     : runtime_exec(container->id, &run->spec, &io, &made, error);

	return result ?: adopt(run, &made);
}

int shim_run_launch(struct shim_run *run, struct error *error)
{
	const struct shim_container *container = run->container;
	int result = streams_open(&run->streams, container->namespace, container->id, error)
			     ?: make_process(run, error);

	if (result < 0) {
		shim_run_stop(run);
		return result;
	}
	result = streams_attach(&run->streams, error);
	if (result < 0)
		subprocess_signal(&run->stand_in, SIGKILL);
	return result;
}

static int start_first(struct shim_run *run, struct error *error)
{
	Wire__StartEvent event = WIRE__START_EVENT__INIT;
	int result = run->container->checkpoint ? shim_run_launch(run, error) : 0;

	result = result ?: runtime_apply(sandbox_start, run->container->id, error);
	if (result < 0)
		return result;
	event.id = run->container->id;
	event.pid = run->stand_in.pid;
	events_publish("/tasks/start", "TaskStart", &event.base);
	return 0;
}

static int start_exec(struct shim_run *run, struct error *error)
{
	Wire__ExecStartEvent event = WIRE__EXEC_START_EVENT__INIT;
	int result = shim_run_launch(run, error);

	if (result < 0)
		return result;
	event.id = run->container->id;
	event.exec_id = run->exec_id;
	event.pid = run->stand_in.pid;
	events_publish("/tasks/exec-started", "TaskExecStarted", &event.base);
	return 0;
}

int shim_run_start(struct shim_run *run, struct error *error)
{
	if (run->phase != WIRE__PHASE__CREATED || run->starting)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "the process has been started already");

	run->starting = true;
	int result = shim_run_is_first(run) ? start_first(run, error) : start_exec(run, error);
	if (result == 0)
		run->phase = WIRE__PHASE__RUNNING;
	run->starting = false;
	waitq_wake(&run->changed, WAIT_ANY);
	return result;
}

int shim_run_kill(struct shim_run *run, unsigned signal, bool all, struct error *error)
{
	int result = -ESRCH;

	if (!run->stand_in.pid)
		return error_raise(error, ERROR_WRONG_STATUS, "the process has not been started");
	if (signal >= NSIG)
		return error_raise(error, ERROR_INVALID, "unknown signal %u", signal);
	if (!run->exited && shim_run_is_first(run))
		result = runtime_kill(run->container->id, (int)signal, all, error);
	else if (!run->exited)
		result = subprocess_signal(&run->stand_in, (int)signal);

	/* A sandbox that is being taken down has stopped a little before its stand-in exits. */
	if (result < 0 && (run->exited || error->kind == ERROR_NOT_RUNNING))
		return error_raise(error, ERROR_NOT_FOUND, "process already finished");
	return result;
}
