#include "control/member.h"

#include "control/guest_call.h"
#include "control/rootfs.h"
#include "control/saved_calls.h"
#include "fs/proc/proc.h"
#include "fs/tmpfs/tmpfs.h"
#include "ipc/space.h"
#include "kernel/charge.h"
#include "kernel/container_usage.h"
#include "kernel/machine.h"
#include "kernel/scope_egress.h"
#include "kernel/task.h"
#include "kernel/uaccess.h"
#include "mm/mm.h"
#include "platform/platform.h"
#include "process/checkpoint.h"
#include "protocol/message.h"
#include "protocol/syscalls.h"
#include "vfs/mount.h"

#include <stdio.h>
#include <string.h>

#define DEFAULT_CPU_PERIOD 100000
/* runc would show the host's, and programs fail on an empty one. */
#define DEFAULT_HOSTNAME "localhost"
#define PAUSE_MAX (10 * NS_PER_SECOND)

/* Spinning pays only while the sentry and a guest can both have a core. */
#define SPINNING_CORES_MIN 2

/* A container with no rule reaches nothing; an exec with none keeps the container's. */
static int narrow_egress(struct scope *scope, const struct scope_spec *spec)
{
	scope->no_network |= spec->no_network;
	if (spec->no_network)
		return scope_set_egress(scope, &(struct strv){ 0 });
	return scope->parent && !spec->allow.count ? 0 : scope_set_egress(scope, &spec->allow);
}

static int copy_list(char ***copy, const struct strv *list)
{
	struct strv made = { 0 };
	int result = strv_extend(&made, list);

	*copy = made.items;
	return result;
}

static int fill_scope(struct scope *scope, const struct scope_spec *spec, struct error *error)
{
	for (size_t i = 0; i < spec->deny_syscall.count; i++) {
		int number = syscall_parse(spec->deny_syscall.items[i], error);

		if (number < 0)
			return error_wrap(error, number, "--deny-syscall");
		scope_deny_syscall(scope, number);
	}
	scope->read_only |= spec->read_only;

	int result = copy_list(&scope->deny_paths, &spec->deny_path);

	result = result ?: copy_list(&scope->deny_execs, &spec->deny_exec);
	return result ?: narrow_egress(scope, spec);
}

int member_narrow(const struct member *member, const struct scope_spec *spec, struct scope **scope,
		  struct error *error)
{
	*scope = scope_new(member->scope);
	return *scope ? fill_scope(*scope, spec, error) : -ENOMEM;
}

/* The sentry lives on the memory and CPU time of all its containers. */
static void sandbox_set_limits(void)
{
	struct container_limits all = { 0 };
	bool may_spin = true;

	list_for_each(struct container, container, &containers, link) {
		const struct container_limits *limits = &container->limits;

		all.memory += machine_memory(limits);
		may_spin &= !limits->cpu_quota ||
			    limits->cpu_quota >= SPINNING_CORES_MIN * limits->cpu_period;
	}
	charge_set_limit(machine_memory(&all) / 2);
	tmpfs_set_memory(machine_memory(&all));
	platform_allow_spinning(may_spin);
}

void member_set_limits(struct member *member, const struct limits_spec *limits)
{
	struct container_limits *now = &member->container->limits;

	limit_update(&now->memory, limits->memory);
	limit_update(&now->cpu_quota, limits->cpu_quota);
	limit_update(&now->cpu_period, limits->cpu_period);
	limit_update(&now->pids, limits->pids);
	now->cpu_period = now->cpu_period ?: DEFAULT_CPU_PERIOD;
	sandbox_set_limits();
}

static int make_container(struct member *member, const struct container_spec *spec,
			  const struct member_ties *ties)
{
	const struct container_numbers *numbers = &spec->numbers;
	bool share_uts = ties && ties->uts;
	struct container *container =
		container_new(spec->id, ties && ties->pids ? ties->pids->pids : NULL,
			      share_uts ? ties->uts->uts : NULL);

	if (!container)
		return -ENOMEM;
	member->container = container;
	container->owner = member;
	container->mortal_init = numbers->mortal_init;
	if (*spec->hostname || !share_uts)
		snprintf(container->uts->hostname, UTS_NAME_SIZE, "%s",
			 *spec->hostname ? spec->hostname : DEFAULT_HOSTNAME);
	if (*spec->domainname)
		snprintf(container->uts->domainname, UTS_NAME_SIZE, "%s", spec->domainname);
	member_set_limits(member, &numbers->limits);
	buffer_add(&member->seccomp, spec->seccomp.bytes, spec->seccomp.size);
	container->ipc = ties && ties->ipc ? ipc_space_get(ties->ipc->ipc) : ipc_space_new();
	if (!container->ipc || member->seccomp.failed)
		return -ENOMEM;
	return ties ? 0 : procfs_set_id_maps(spec->uid_map, spec->gid_map);
}

int member_new(const struct container_spec *spec, const struct process_spec *process,
	       const struct member_ties *ties, struct member **made, struct error *error)
{
	struct member *member = calloc(1, sizeof(*member));

	if (!member)
		return -ENOMEM;
	member->references = 1;
	list_init(&member->calls);

	int result = make_container(member, spec, ties);

	result = result ?: rootfs_build(member->container, spec, process, error);
	result = result ?: rootfs_seal(member->container, spec, error);
	result = result ?: member_narrow(member, &process->scope, &member->scope, error);
	if (result < 0) {
		member_put(member);
		return result;
	}
	*made = member;
	return 0;
}

struct member *member_get(struct member *member)
{
	member->references++;
	return member;
}

void member_put(struct member *member)
{
	struct container *container = member->container;

	if (--member->references)
		return;
	guest_calls_forget(member);
	if (member->scope)
		scope_put(member->scope);
	if (container) {
		mount_table_free(container->mounts);
		if (container->ipc)
			ipc_space_put(container->ipc);
		usage_forget(container);
		container_free(container);
		sandbox_set_limits();
	}
	buffer_fini(&member->seccomp);
	free(member);
}

int member_pause(struct member *member, struct error *error)
{
	if (member->paused)
		return 0;
	member->paused = true;

	int result = container_freeze(member->container, clock_now() + PAUSE_MAX);
	if (result < 0) {
		member_resume(member);
		return error_wrap(error, result, "cannot pause the container");
	}
	return 0;
}

void member_resume(struct member *member)
{
	if (member->paused)
		container_thaw(member->container);
	member->paused = false;
}

int member_save(struct member *member, const struct checkpoint_files *files,
		struct checkpoint_spec *saved, struct error *error)
{
	if (containers.next != containers.prev)
		return error_set(error, -ENOTSUP, "a pod cannot be checkpointed");

	struct checkpoint_extra calls = { calls_snapshot, member };
	int result = container_freeze(member->container, clock_now() + PAUSE_MAX);

	guest_calls_hold_still(member, true);
	if (result < 0)
		error_wrap(error, result, "cannot hold the container still");
	else if (member->ended)
		result = error_set(error, -ESRCH, "container not running");
	else
		result = checkpoint_save(member->container, files, &calls, saved->memory, error);
	guest_calls_hold_still(member, false);
	saved->clocks =
		(struct clocks_spec){ clock_read(CLOCK_MONOTONIC), clock_read(CLOCK_BOOTTIME) };
	container_thaw(member->container);
	return result;
}

/* Leaves `command` terminated, with spaces between the arguments. */
static void read_command(struct task *task, char *command, size_t capacity)
{
	size_t size = MIN(task->mm->layout.arg_end - task->mm->layout.arg_start, capacity);

	if (!size ||
	    copy_from_guest(task, command, (uaddr_t){ task->mm->layout.arg_start }, size) < 0) {
		snprintf(command, capacity, "%s", task->comm);
		return;
	}
	for (size_t i = 0; i < size; i++)
		command[i] = (char)(command[i] ?: ' ');
	command[size - 1] = '\0';
}

void member_list_processes(const struct member *member, struct buffer *entries)
{
	list_for_each(struct process, process, &member->container->processes, container_link) {
		struct task *task = process_any_task(process);
		struct process_entry entry = { 0 };

		if (!task || entries->size + sizeof(entry) > MESSAGE_BODY_MAX)
			continue;
		entry.pid = process->pid->number;
		entry.parent = process->parent ? process->parent->pid->number : 0;
		entry.uid = task->cred->euid;
		entry.inner_pid = thread_host_pid(task->thread);
		read_command(task, entry.command, sizeof(entry.command));
		buffer_add(entries, &entry, sizeof(entry));
	}
}
