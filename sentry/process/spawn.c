#include "process/spawn.h"

#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "kernel/task_life.h"
#include "kernel/upcalls.h"
#include "mm/mm.h"
#include "process/exec.h"
#include "process/run.h"
#include "process/servant.h"
#include "process/services.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/open.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct launch {
	struct program program;
	bool loading; /* another fiber is using the task */
	bool started;
	bool is_servant; /* it keeps its launch to the end, so that no checkpoint saves it */
};

static void report_start(struct task *task, const struct program *program, int result)
{
	const struct string_list *list = &program->arguments;
	AUTO(free) char **argv = calloc(list->count + 1, sizeof(char *));

	if (!argv)
		return;
	for (size_t i = 0, at = 0; i < list->count; at += strlen(argv[i++]) + 1)
		argv[i] = list->bytes.data + at;
	upcalls.program_spawned(task, program->name, argv, result);
}

/* A checkpoint leaves out a process that has not begun, so none may begin in the middle of one. */
static bool may_launch(struct task *task)
{
	return task->launch->started && !task_container(task)->freeze_count;
}

static void launch_main(void *argument)
{
	struct task *task = argument;
	struct launch *launch = task->launch;

	fiber_set_local(task);
	while (launch->loading || (!may_launch(task) && !task->killed))
		fiber_suspend();
	task->state = TASK_RUNNING;
	if (!task->killed && launch->is_servant) {
		servant_run(task);
	} else if (!task->killed) {
		if (scope_needs_watching(task->process->scope))
			mm_watch(task);
		services_apply_limits(task);
		report_start(task, &launch->program, task_exec(task, &launch->program));
	}
	program_fini(&launch->program);
	free(TAKE(task->launch));
	task->attention = true;
	task_run(task);
}

static struct task *build_task(const struct spawn_request *request)
{
	AUTO(pid_put) struct pid *pid = pid_new(request->container->pids, 0);
	AUTO(signal_actions_put) struct signal_actions *actions = signal_actions_new(NULL);
	AUTO(task_discard) struct task *task = pid && actions ? task_new(pid, request->cred) : NULL;

	if (!task)
		return NULL;
	task->process = process_new(pid, request->scope, actions);
	task->launch = calloc(1, sizeof(*task->launch));
	task->mm = mm_new();
	task->fds = fdtable_new();
	task->fs = fs_context_share(request->fs);
	task->state = TASK_STOPPED;
	return task->process && task->launch && task->mm && task->fds ? TAKE(task) : NULL;
}

int spawn_prepare(const struct spawn_request *request, struct task **prepared, struct error *error)
{
	struct pid_space *space = request->container->pids;
	AUTO(task_discard) struct task *task = build_task(request);
	int result = task ? thread_spawn(&task->thread) : -ENOMEM;

	if (result < 0)
		return error_wrap(error, result, "making a process");
	if (space->dying)
		return error_set(error, -ESRCH, "the container's first process has exited");
	task->fiber = fiber_start(launch_main, task);
	if (!task->fiber)
		return error_wrap(error, -ENOMEM, "making a process");

	struct process *process = task->process;
	process_publish(process, request->container);
	task_publish(task, process);
	process_set_group(process, process->pid);
	process_set_session(process, process->pid);
	process->on_exit = request->on_exit;
	process->context = request->context;
	if (!space->init)
		space->init = process;
	services_init(task);
	*prepared = TAKE(task);
	return 0;
}

static const char *path_variable(char *const *envp)
{
	const char *value = DEFAULT_PATH;

	for (; envp && *envp; envp++)
		if (strncmp(*envp, "PATH=", strlen("PATH=")) == 0)
			value = *envp + strlen("PATH=");
	return value;
}

/* As a shell does: -EACCES only if no folder has a program of that name that can be run. */
static int search_path(struct task *task, const char *name, const char *folders,
		       char path[PATH_MAX], struct file **file)
{
	int failure = -ENOENT;

	for (const char *next = folders, *end; next; next = *end ? end + 1 : NULL) {
		end = strchrnul(next, ':');
		if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)(end - next), next,
			     end > next ? "/" : "", name) >= PATH_MAX)
			continue;

		int result = path_open_exec(task, AT_FDCWD, path, LOOKUP_FOLLOW, file);
		if (result == 0)
			return 0;
		if (result == -EACCES)
			failure = result;
	}
	return failure;
}

static int find_program(struct task *task, const char *name, char *const *envp, char path[PATH_MAX],
			struct file **file, struct error *error)
{
	bool searched = !strchr(name, '/');
	int result;

	if (searched)
		result = search_path(task, name, path_variable(envp), path, file);
	else if (snprintf(path, PATH_MAX, "%s", name) >= PATH_MAX)
		result = -ENAMETOOLONG;
	else
		result = path_open_exec(task, AT_FDCWD, path, LOOKUP_FOLLOW, file);

	if (result == 0)
		return 0;
	if (result == -ENOENT && searched)
		return error_set(error, result, "exec: \"%s\": executable file not found in $PATH",
				 name);
	if (result == -ENOENT)
		return error_set(error, result, "exec: \"%s\": stat %s: no such file or directory",
				 name, name);
	if (result == -EACCES)
		return error_set(error, result, "exec: \"%s\": permission denied", name);
	return error_wrap(error, result, "exec: \"%s\"", name);
}

static int load(struct task *task, char *const *argv, char *const *envp, struct error *error)
{
	struct program *program = &task->launch->program;
	AUTO(file_put) struct file *file = NULL;
	char path[PATH_MAX];
	int result = find_program(task, argv[0], envp, path, &file, error);

	if (result < 0)
		return result;
	result = program_set_strings(program, task, argv, envp);
	if (result == 0)
		result = program_resolve(program, task, TAKE(file), AT_FDCWD, path);
	memcpy(task->comm, program->comm, sizeof(task->comm));

	if (result == -ENOENT)
		return error_set(error, result,
				 "exec %s: its interpreter: no such file or directory", path);
	if (result == -ENOEXEC || result == -ELIBBAD)
		return error_set(
			error, -ENOEXEC,
			"exec %s: exec format error: not an x86-64 ELF program or a #! script",
			path);
	return result < 0 ? error_wrap(error, result, "exec %s", path) : 0;
}

int spawn_load(struct task *task, char *const *argv, char *const *envp, struct error *error)
{
	if (!argv || !argv[0])
		return error_set(error, -EINVAL, "exec: no program is named");
	task->launch->is_servant = servant_is_named(argv);
	if (task->launch->is_servant)
		return 0;
	task->launch->loading = true;

	int result = load(task, argv, envp, error);
	task->launch->loading = false;
	fiber_wake(task->fiber);
	if (result == 0)
		return 0;
	error->kind = result == -ENOENT ? ERROR_COMMAND_MISSING : ERROR_COMMAND_UNRUNNABLE;
	upcalls.program_spawned(task, argv[0], argv, result);
	return result;
}

void spawn_start(struct task *task)
{
	if (!task->launch)
		return;
	task->launch->started = true;
	fiber_wake(task->fiber);
}
