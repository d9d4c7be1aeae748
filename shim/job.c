#include "shim/workload.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "shim/events.h"

enum {
	LAUNCH_WORDS_MAX = 16,
};

struct job *job_add(struct workload *workload, const char *exec_id, const char *input,
		    const char *output, const char *errors, bool terminal)
{
	struct job *job = calloc(1, sizeof(*job));
	if (!job)
		return NULL;

	job->references = 1;
	job->workload = workload_get(workload);
	job->exec_id = strdup(exec_id);
	job->phase = WIRE__PHASE__CREATED;
	waitq_init(&job->changed);
	if (streams_init(&job->streams, input, output, errors, terminal) < 0 || !job->exec_id) {
		job_put(job);
		return NULL;
	}
	list_append(&workload->jobs, &job->link);
	return job;
}

struct job *job_get(struct job *job)
{
	job->references++;
	return job;
}

void job_put(struct job *job)
{
	if (--job->references > 0)
		return;
	streams_fini(&job->streams);
	buffer_fini(&job->spec);
	workload_put(job->workload);
	free(job->exec_id);
	free(job);
}

static void job_stop(struct job *job)
{
	job->phase = WIRE__PHASE__STOPPED;
	streams_release(&job->streams);
	waitq_wake(&job->changed, WAIT_ANY);
}

void job_remove(struct job *job)
{
	if (!list_is_linked(&job->link))
		return;
	/* One that never ran will not be seen to exit. */
	if (!job->stand_in.pid && !job->starting)
		job_stop(job);
	list_remove(&job->link);
	job_put(job);
}

void job_wait(struct job *job)
{
	while (job->phase != WIRE__PHASE__STOPPED)
		waitq_wait(&job->changed, WAIT_ANY, NO_DEADLINE);
}

int job_await_pid(struct job *job, struct error *error)
{
	while (job->starting && !job->stand_in.pid)
		waitq_wait(&job->changed, WAIT_ANY, NO_DEADLINE);
	return list_is_linked(&job->link) ? 0 : error_set(error, -ESRCH, "the process is gone");
}

static void await_exit(void *argument)
{
	AUTO(job_put) struct job *job = argument;
	Wire__ExitEvent event = WIRE__EXIT_EVENT__INIT;

	child_wait(&job->stand_in);
	while (job->starting)
		waitq_wait(&job->changed, WAIT_ANY, NO_DEADLINE);
	/* Kubernetes reports OOMKilled only if it hears of the OOM first. */
	workload_check_oom(job->workload);

	Wire__Timestamp exited_at = message_time(job->stand_in.exit_time);
	event.id = job->workload->runtime.id;
	event.process_id = job_is_first(job) ? event.id : job->exec_id;
	event.pid = job->stand_in.pid;
	event.exit_status = job->stand_in.status;
	event.exited_at = &exited_at;
	events_publish("/tasks/exit", "TaskExit", &event.base);
	job_stop(job);
}

static int adopt(struct job *job, const char *pid_file, struct error *error)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	int result = io_read_file(AT_FDCWD, pid_file, &text);
	pid_t pid = result == 0 && text.size ? (pid_t)strtol(text.data, NULL, DECIMAL) : 0;
	if (pid <= 0)
		return error_set(error, -EIO, "picket left no pid in %s", pid_file);

	if (!fiber_start(await_exit, job)) {
		kill(pid, SIGKILL);
		return -ENOMEM;
	}
	child_track(&job_get(job)->stand_in, pid);
	if (job_is_first(job))
		workload_observe(job->workload);
	return 0;
}

static int run_verb(struct job *job, const char *const *words, const char *pid_file,
		    struct error *error)
{
	const struct streams *streams = &job->streams;
	const char *all[LAUNCH_WORDS_MAX];
	size_t count = 0;

	for (; words[count]; count++)
		all[count] = words[count];
	all[count++] = "--pid-file";
	all[count++] = pid_file;
	if (streams->terminal) {
		all[count++] = "--console-socket";
		all[count++] = streams->console_path;
	}
	all[count++] = job->workload->runtime.id;
	all[count] = NULL;
	return runtime_run(&job->workload->runtime, all, streams->terminal ? NULL : streams->fds,
			   error);
}

int job_launch(struct job *job, const char *const *words, struct error *error)
{
	const struct runtime *runtime = &job->workload->runtime;
	AUTO(scratch_remove) char *pid_file = scratch_name(runtime, "pid");

	int result =
		pid_file ? streams_open(&job->streams, job->workload->namespace, runtime->id, error)
			 : -ENOMEM;
	children_expect();
	if (result == 0)
		result = run_verb(job, words, pid_file, error);
	if (result == 0)
		result = adopt(job, pid_file, error);
	children_expect_end();
	if (result < 0) {
		job_stop(job);
		return result;
	}

	result = streams_attach(&job->streams, error);
	if (result < 0 && !job->stand_in.exited)
		kill(job->stand_in.pid, SIGKILL);
	return result;
}

static int start_first(struct job *job, struct error *error)
{
	const struct runtime *runtime = &job->workload->runtime;
	const char *checkpoint = job->workload->checkpoint;
	Wire__StartEvent event = WIRE__START_EVENT__INIT;

	int result =
		checkpoint ? job_launch(job,
					RUNTIME_WORDS("restore", "--detach", "--image-path",
						      checkpoint, "--bundle", runtime->bundle),
					error)
			   : runtime_run(runtime, RUNTIME_WORDS("start", runtime->id), NULL, error);
	if (result < 0)
		return result;
	event.id = runtime->id;
	event.pid = job->stand_in.pid;
	events_publish("/tasks/start", "TaskStart", &event.base);
	return 0;
}

static int start_exec(struct job *job, struct error *error)
{
	const struct runtime *runtime = &job->workload->runtime;
	AUTO(scratch_remove)
	char *spec = scratch_write(runtime, job->spec.data, job->spec.size, error);
	Wire__ExecStartEvent event = WIRE__EXEC_START_EVENT__INIT;

	int result =
		spec ? job_launch(job, RUNTIME_WORDS("exec", "--detach", "--process", spec), error)
		     : -EIO;
	if (result < 0)
		return result;
	event.id = runtime->id;
	event.exec_id = job->exec_id;
	event.pid = job->stand_in.pid;
	events_publish("/tasks/exec-started", "TaskExecStarted", &event.base);
	return 0;
}

int job_start(struct job *job, struct error *error)
{
	if (job->phase != WIRE__PHASE__CREATED || job->starting)
		return error_set(error, -EBUSY, "the process has been started already");

	job->starting = true;
	int result = job_is_first(job) ? start_first(job, error) : start_exec(job, error);
	if (result == 0)
		job->phase = WIRE__PHASE__RUNNING;
	job->starting = false;
	waitq_wake(&job->changed, WAIT_ANY);
	return result;
}

int job_kill(struct job *job, unsigned signal, bool all, struct error *error)
{
	const struct runtime *runtime = &job->workload->runtime;
	char number[sizeof("4294967295")];
	int result = 0;

	snprintf(number, sizeof(number), "%u", signal);
	if (!job->stand_in.pid)
		return error_set(error, -EBUSY, "the process has not been started");
	if (job->stand_in.exited)
		result = -ESRCH;
	else if (job_is_first(job))
		result = runtime_run(
			runtime,
			RUNTIME_WORDS("kill", all ? "--all" : "--all=false", runtime->id, number),
			NULL, error);
	else if (kill(job->stand_in.pid, (int)signal) < 0)
		result = error_errno(error, "signal %u", signal);

	/* A sandbox that is being taken down has stopped a little before its stand-in exits. */
	if (result < 0 && (job->stand_in.exited || strstr(error->text, "container not running")))
		return error_set(error, -ESRCH, "process already finished");
	return result;
}
