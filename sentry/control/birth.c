#include "control/birth.h"

#include "control/boot.h"
#include "control/identity.h"
#include "control/placement.h"
#include "control/saved_calls.h"
#include "fs/proc/proc.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "net/egress/relay.h"
#include "process/checkpoint.h"
#include "process/filter.h"
#include "process/spawn.h"
#include "vfs/context.h"
#include "vfs/mount.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int enter_directory(struct fs_context *fs, const char *cwd, struct error *error)
{
	AUTO(path_put) struct path path = { 0 };
	int result = mount_lookup(fs->mounts, cwd, &path);

	if (result == 0 && !S_ISDIR(path_inode(&path)->attr.mode))
		result = -ENOTDIR;
	/* Not ENOENT, which would say that the program is missing. */
	if (result < 0)
		return error_set(error, -EINVAL,
				 "chdir to cwd (\"%s\") set in config.json failed: %s", cwd,
				 strerror(-result));
	path_put(&fs->cwd);
	fs->cwd = path_get(&path);
	return 0;
}

static int prepare(struct guest_run *run, const struct guest_run_request *request,
		   struct error *error)
{
	const struct process_spec *spec = request->process;
	struct spawn_request spawn = { .container = run->member->container,
				       .cred = identity_cred(spec),
				       .fs = fs_context_new(run->member->container->mounts),
				       .scope = run->scope,
				       .on_exit = guest_run_exited,
				       .context = run };
	int result = spawn.cred && spawn.fs ? 0 : -ENOMEM;

	if (result == 0) {
		spawn.fs->umask = spec->numbers.umask & ACCESSPERMS;
		result = enter_directory(spawn.fs, spec->cwd, error);
	}
	result = result ?: spawn_prepare(&spawn, &run->task, error);
	if (result == 0)
		run->pid = pid_get(run->task->process->pid);
	cred_put(spawn.cred);
	fs_context_put(spawn.fs);
	return result;
}

static int place_on_host(const struct guest_run_request *request, pid_t pid, struct error *error)
{
	const struct process_numbers *numbers = &request->process->numbers;

	boot_set_guest_oom_score(pid, numbers->oom_score_adj);
	return placement_move_guest(pid, request->passed->fds + numbers->fd_count,
				    numbers->cgroup_fd_count, error);
}

/* Applies those whose KEY=VALUE matches `pattern`. */
static int apply_sysctls(struct task *task, const struct strv *sysctls, const char *pattern,
			 struct error *error)
{
	for (size_t i = 0; i < sysctls->count; i++) {
		const char *entry = sysctls->items[i];

		if (fnmatch(pattern, entry, 0) != 0)
			continue;

		AUTO(free) char *key = strndup(entry, strcspn(entry, "="));
		const char *value = strchr(entry, '=');
		int result = key && value ? sysctl_set(task, key, value + 1) : -EINVAL;

		if (result < 0) {
			error_wrap(error, result, "linux.sysctl: %s", entry);
			return -EINVAL;
		}
	}
	return 0;
}

static int apply_seccomp(struct task *task, const struct buffer *program, struct error *error)
{
	int result = program->size ? filter_install(task, (const void *)program->data,
						    program->size / sizeof(struct sock_filter))
				   : 0;

	return result < 0 ? error_wrap(error, result, "linux.seccomp") : 0;
}

static int load(struct guest_run *run, const struct guest_run_request *request, struct error *error)
{
	struct strv environment = { 0 };
	int result = strv_extend(&environment, &request->process->env);

	result = result
			 ?: identity_complete_environment(run->task, &environment,
							  request->more_environment);
	if (result == 0 &&
	    (result = relay_trust_keep(run->task, &request->process->env, &environment)) < 0)
		error_wrap(error, result,
			   "cannot copy the certificates that its environment names into /dev");
	result = result
			 ?: spawn_load(run->task, request->process->args.items, environment.items,
				       error);
	strv_fini(&environment);
	return result;
}

static int load_snapshot(const struct guest_run_request *request, struct checkpoint_request *load,
			 struct error *error)
{
	const struct channel_fds *passed = request->passed;
	size_t first = request->process->numbers.fd_count;

	if (request->container->numbers.slot || passed->count <= first)
		return error_set(error, -ENOTSUP, "a snapshot cannot be restored into a pod");
	load->container = request->member->container;
	load->files = (struct checkpoint_files){ passed->fds[first], passed->fds + first + 1,
						 passed->count - first - 1 };

	int result = checkpoint_load(load, error);

	return result < 0 ? error_wrap(error, result, "cannot restore the snapshot") : 0;
}

int birth_spawn(struct guest_run *run, const struct guest_run_request *request,
		const struct streams *streams, struct error *error)
{
	uint32_t restored = request->container ? request->container->numbers.restored : 0;
	struct checkpoint_request files = { .omitted = request->omitted };
	int result = restored ? load_snapshot(request, &files, error) : 0;

	result = result ?: prepare(run, request, error);
	if (result < 0 || restored == RESTORE_FILES_TO_READ)
		return result;
	if (run->is_idle)
		signal_set_action(run->task->process, SIGCHLD,
				  &(struct signal_action){ .handler = (uintptr_t)SIG_IGN });
	identity_apply_limits(run->task, &request->process->numbers);
	result = place_on_host(request, thread_host_pid(run->task->thread), error);
	result = result ?: streams_install(streams, run->task);
	if (request->container)
		result = result
				 ?: apply_sysctls(run->task, &request->container->sysctls, "*",
						  error);
	result = result ?: apply_seccomp(run->task, &run->member->seccomp, error);
	return result ?: load(run, request, error);
}

static int place_restored(void *context, pid_t host_pid)
{
	const struct guest_run *run = context;

	boot_set_guest_oom_score(host_pid, run->oom_score);
	return 0;
}

/* The filters in a snapshot are its own word, so the config's goes on top of them. */
static int filter_restored(const struct member *member, struct error *error)
{
	int result = 0;

	list_for_each(struct process, process, &member->container->processes, container_link)
		list_for_each(struct task, task, &process->tasks, sibling)
			result = result ?: apply_seccomp(task, &member->seccomp, error);
	return result;
}

int birth_restore(struct guest_run *run, const struct guest_run_request *request,
		  const struct streams *streams, struct error *error)
{
	struct checkpoint_request load = { .scope = run->scope,
					   .extra = { calls_snapshot, run->member },
					   .on_host_process = place_restored,
					   .context = run };

	memcpy(load.stdio, streams->files, sizeof(load.stdio));
	run->oom_score = request->process->numbers.oom_score_adj;

	/* A snapshot holds the IPC settings, but neither the network's nor the host name. */
	const struct strv *sysctls = &request->container->sysctls;
	int result = apply_sysctls(NULL, sysctls, "net.*", error) ?: relay_prepare(NULL);

	result = result ?: load_snapshot(request, &load, error);
	if (result < 0) {
		error->kind = ERROR_CANNOT_RESUME;
		return result;
	}

	struct process *init = load.container->pids->init;

	init->on_exit = guest_run_exited;
	init->context = run;
	run->pid = pid_get(init->pid);
	run->task = process_any_task(init);
	return apply_sysctls(run->task, sysctls, "kernel.*name=*", error)
		       ?: filter_restored(run->member, error);
}
