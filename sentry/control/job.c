#include "control/job.h"

#include "base/io.h"
#include "control/boot.h"
#include "control/identity.h"
#include "fs/proc/proc.h"
#include "fs/tty/bridge.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "net/relay.h"
#include "process/filter.h"
#include "process/spawn.h"
#include "protocol/limit.h"
#include "protocol/message.h"
#include "protocol/status.h"
#include "vfs/context.h"
#include "vfs/mount.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* How long a terminal's last output may wait for the host to read it. */
#define DRAIN_MAX (5 * NS_PER_SECOND)

static struct list jobs = LIST_INIT(jobs);

struct job *job_find(uint32_t run)
{
	list_for_each(struct job, job, &jobs, link)
		if (job->run == run)
			return job;
	return NULL;
}

static struct job *job_of(const struct task *task)
{
	list_for_each(struct job, job, &jobs, link)
		if (!task || job->scope == task->process->scope)
			return job;
	return NULL;
}

void job_report_limit(struct task *task, const char *limit)
{
	struct job *job = job_of(task);

	for (int i = 0; job && i < (int)ARRAY_SIZE(sentry_limits); i++) {
		if (strcmp(limit, sentry_limits[i].name) != 0 || job->limits_met & (1U << i))
			continue;
		job->limits_met |= 1U << i;
		message_send_header(SENTRY_CHANNEL_FD,
				    (struct message_header){ MESSAGE_LIMIT, 0, job->run, i }, 0);
	}
}

static void job_free(struct job *job)
{
	list_remove(&job->link);
	tty_bridge_free(job->terminal);
	pid_put(job->pid);
	if (job->scope)
		scope_put(job->scope);
	member_put(job->member);
	free(job);
}

static void job_exited(void *context, int status)
{
	struct job *job = context;

	job->task = NULL;
	job->exited = true;
	job->status = status_from_wait(status);
	waitq_wake(&job->changed, WAIT_ANY);
}

static void await_exit(struct job *job)
{
	while (!job->exited)
		waitq_wait(&job->changed, WAIT_ANY, NO_DEADLINE);
}

int job_signal(struct job *job, int signo, bool all)
{
	if (signo < 0 || signo > SIGRTMAX)
		return -EINVAL;
	if (job->is_idle && !all && (signo == SIGTERM || signo == SIGINT))
		signo = SIGKILL;
	if (signo == SIGKILL && job->is_first)
		member_resume(job->member);
	if (signo && all)
		container_signal(job->member->container, job->is_first ? NULL : job->scope, signo);
	else if (signo && !job->exited)
		signal_send_from_outside(job->pid->process, signo);
	return 0;
}

static bool has_descendants(const struct job *job)
{
	list_for_each(struct process, process, &job->member->container->processes, container_link)
		if (!process->zombie && scope_is_within(process->scope, job->scope))
			return true;
	return false;
}

/* What an exec has left running is still bound by its deadline. */
static void outlive(struct job *job)
{
	struct member *member = job->member;

	while (!member->ended && has_descendants(job))
		if (!waitq_wait(&member->container->changed, WAIT_ANY, job->deadline)) {
			job_signal(job, SIGKILL, true);
			return;
		}
}

static void end_container(struct member *member)
{
	member->ended = true;
	member_resume(member);
	container_kill(member->container);
}

static void see_out(void *argument)
{
	struct job *job = argument;

	await_exit(job);
	if (job->is_first)
		end_container(job->member);
	if (job->terminal)
		tty_bridge_drain(job->terminal, clock_now() + DRAIN_MAX);
	tty_bridge_free(TAKE(job->terminal));
	list_remove(&job->link);
	message_send_header(SENTRY_CHANNEL_FD,
			    (struct message_header){ MESSAGE_EXITED, 0, job->run, job->status }, 0);
	if (job->deadline)
		outlive(job);
	job_free(job);
}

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

static int prepare(struct job *job, const struct job_request *request, struct error *error)
{
	const struct process_spec *spec = request->process;
	struct spawn_request spawn = { .container = job->member->container,
				       .cred = identity_cred(spec),
				       .fs = fs_context_new(job->member->container->mounts),
				       .on_exit = job_exited,
				       .context = job };
	int result = 0;

	if (job->is_first)
		job->scope = scope_get(job->member->scope);
	else
		result = member_narrow(job->member, &spec->scope, &job->scope, error);
	if (result == 0 && (!spawn.cred || !spawn.fs))
		result = -ENOMEM;
	if (result == 0) {
		job->scope->exec_id = job->is_first ? 0 : job->run;
		spawn.scope = job->scope;
		spawn.fs->umask = spec->numbers.umask & ACCESSPERMS;
		result = enter_directory(spawn.fs, spec->cwd, error);
	}
	result = result ?: spawn_prepare(&spawn, &job->task, error);
	if (result == 0)
		job->pid = pid_get(job->task->process->pid);
	cred_put(spawn.cred);
	fs_context_put(spawn.fs);
	return result;
}

static int place_on_host(const struct job *job, const struct job_request *request,
			 struct error *error)
{
	const struct process_numbers *numbers = &request->process->numbers;
	pid_t pid = thread_host_pid(job->task->thread);
	char text[NAME_MAX];
	int length = snprintf(text, sizeof(text), "%d", pid);

	boot_set_guest_oom_score(pid, numbers->oom_score_adj);
	for (size_t i = 0; i < numbers->cgroup_fd_count; i++) {
		int result =
			io_write_all(request->passed->fds[numbers->fd_count + i], text, length);

		if (result < 0)
			return error_wrap(error, result, "cannot enter the container's cgroup");
	}
	return 0;
}

static int apply_sysctls(struct task *task, const struct strv *sysctls, struct error *error)
{
	for (size_t i = 0; i < sysctls->count; i++) {
		const char *entry = sysctls->items[i];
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

static int load(struct job *job, const struct job_request *request, struct error *error)
{
	struct strv environment = { 0 };
	int result = strv_extend(&environment, &request->process->env);

	result = result
			 ?: identity_complete_environment(job->task, &environment,
							  request->more_environment);
	result = result
			 ?: spawn_load(job->task, request->process->args.items, environment.items,
				       error);
	strv_fini(&environment);
	return result;
}

static int furnish(struct job *job, const struct job_request *request, struct error *error)
{
	int result = place_on_host(job, request, error);

	if (job->is_idle)
		signal_set_action(job->task->process, SIGCHLD,
				  &(struct signal_action){ .handler = (uintptr_t)SIG_IGN });
	identity_apply_limits(job->task, &request->process->numbers);
	result = result
			 ?: streams_install(job->task, &request->process->numbers, request->passed,
					    job->is_first, &job->terminal, error);
	if (request->container)
		result = result ?: apply_sysctls(job->task, &request->container->sysctls, error);
	result = result ?: apply_seccomp(job->task, &job->member->seccomp, error);
	result = result ?: load(job, request, error);
	if (result == 0 && job->member->ended)
		return error_set(error, -ESRCH, "container not running");
	return result;
}

int job_create(const struct job_request *request, struct error *error)
{
	const struct process_numbers *numbers = &request->process->numbers;

	if ((uint64_t)numbers->fd_count + numbers->cgroup_fd_count > request->passed->count)
		return -EBADMSG;
	if (!request->process->args.count)
		return error_set(error, -EINVAL, "process.args: there is no command");

	struct job *job = calloc(1, sizeof(*job));
	if (!job)
		return -ENOMEM;
	job->run = request->run;
	job->member = member_get(request->member);
	job->is_first = request->container;
	job->is_idle = job->is_first && request->container->numbers.idle_init;
	job->timeout = numbers->timeout;
	waitq_init(&job->changed);

	int result = prepare(job, request, error) ?: furnish(job, request, error);

	if (result == 0 && fiber_start(see_out, job)) {
		list_append(&jobs, &job->link);
		return 0;
	}
	if (job->pid) {
		job_signal(job, SIGKILL, false);
		await_exit(job);
	}
	job_free(job);
	return result ?: -ENOMEM;
}

int job_start(struct job *job, struct error *error)
{
	uint32_t run = job->run;
	int result = job->task && job->is_first ? relay_prepare(job->task) : 0;

	if (result < 0)
		return error_wrap(error, result, "cannot start the network");
	job = job_find(run);
	if (!job || !job->task)
		return error_set(error, -ESRCH, "container not running");
	if (job->timeout)
		job->deadline =
			ns_add(clock_now(), (int64_t)MIN(job->timeout, (uint64_t)NO_DEADLINE));
	spawn_start(TAKE(job->task));
	return 0;
}
