/* The top of /proc. */
#include "fs/proc/proc.h"

#include <linux/magic.h>
#include <string.h>

#include "fs/proc/node.h"
#include "kernel/cred.h"
#include "kernel/inspect.h"
#include "kernel/usage.h"
#include "vfs/file.h"

static int show_self(const struct synth_node *node, struct task *task, struct buffer *out)
{
	if (!task || task->pid->space != proc_pids(node))
		return -ENOENT;
	buffer_printf(out, "%d", task_pid(task));
	if (node->entry->arg == USAGE_OF_TASK)
		buffer_printf(out, "/task/%d", task_tid(task));
	return 0;
}

/* Whether a hidepid of `level` or more keeps `target` from `viewer`. */
static bool is_hidden(const struct procfs *procfs, enum proc_hiding level,
		      const struct task *viewer, const struct task *target)
{
	if (procfs->hiding < level || !viewer || !target)
		return false;
	if (procfs->hiding != PROC_HIDE_PTRACEABLE &&
	    cred_in_group(viewer->cred, procfs->exempt_group))
		return false;
	return !task_may_inspect(viewer, target, INSPECT_FS_IDS);
}

int proc_permit_unhidden(const struct synth_node *node, struct task *task, unsigned mask UNUSED)
{
	const struct procfs *procfs = node->context;

	if (procfs->hiding == PROC_HIDE_OFF ||
	    !is_hidden(procfs, PROC_HIDE_NO_ACCESS, task, proc_task(node)))
		return 0;
	return procfs->hiding == PROC_HIDE_INVISIBLE ? -ENOENT : -EPERM;
}

/* Any task can be named, though only processes are listed. */
static int lookup_process(const struct synth_node *dir, struct task *task, const char *name,
			  struct synth_node *child)
{
	child->entry = &proc_process_directory;
	child->id = proc_parse_name(name);

	const struct task *found = child->id > 0 ? proc_task(child) : NULL;

	return found && !is_hidden(dir->context, PROC_HIDE_INVISIBLE, task, found) ? 0 : -ENOENT;
}

/* Processes are listed in order of birth, which is nearly that of their numbers. */
static int list_processes(const struct synth_node *dir, struct task *task,
			  struct synth_listing *listing)
{
	list_for_each(struct container, container, &containers, link) {
		if (container->pids != proc_pids(dir))
			continue;
		list_for_each(struct process, process, &container->processes, container_link)
			if (!is_hidden(dir->context, PROC_HIDE_INVISIBLE, task,
				       process->pid->task) &&
			    proc_list_number(listing, process->pid->number, S_IFDIR) < 0)
				return -ENOMEM;
	}
	return 0;
}

static const struct synth_entry entries[] = {
	{ "self", PROC_LINK, USAGE_OF_PROCESS, .show = show_self },
	{ "thread-self", PROC_LINK, USAGE_OF_TASK, .show = show_self },
	{ "mounts", PROC_LINK, .text = "self/mounts" },
	{ "net", PROC_LINK, .text = "self/net" },
	{ "sys", PROC_DIRECTORY, .children = proc_sysctl_entries },
	{ 0 },
};

static const struct synth_entry top = {
	.name = "",
	.mode = PROC_DIRECTORY,
	.children = entries,
	.more_children = proc_machine_entries,
	.lookup = lookup_process,
	.list = list_processes,
};

static const struct synth_entry own_entries[] = {
	{ "self", PROC_LINK, USAGE_OF_PROCESS, .show = show_self },
	{ "thread-self", PROC_LINK, USAGE_OF_TASK, .show = show_self },
	{ 0 },
};

static const struct synth_entry pids_only_top = {
	.name = "",
	.mode = PROC_DIRECTORY,
	.children = own_entries,
	.lookup = lookup_process,
	.list = list_processes,
};

static int parse_hiding(const char *text, enum proc_hiding *hiding)
{
	static const char *const names[] = {
		[PROC_HIDE_OFF] = "off",
		[PROC_HIDE_NO_ACCESS] = "noaccess",
		[PROC_HIDE_INVISIBLE] = "invisible",
		[PROC_HIDE_PTRACEABLE] = "ptraceable",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (names[i] && (strcmp(text, names[i]) == 0 || proc_parse_name(text) == (long)i)) {
			*hiding = i;
			return 0;
		}
	}
	return -EINVAL;
}

static int parse_option(struct procfs *procfs, const char *key, const char *value)
{
	long group;

	if (strcmp(key, "hidepid") == 0)
		return parse_hiding(value, &procfs->hiding);
	if (strcmp(key, "subset") == 0 && strcmp(value, "pid") == 0)
		procfs->pids_only = true;
	else if (strcmp(key, "gid") == 0 &&
		 proc_parse_number(value, 0, CRED_ID_NONE - 1, &group) == 0)
		procfs->exempt_group = group;
	else
		return -EINVAL;
	return 0;
}

static int parse_options(struct procfs *procfs, const char *data)
{
	AUTO(free) char *copy = strdup(data);
	int result = copy ? 0 : -ENOMEM;

	for (char *rest = copy; result == 0 && rest && *rest;) {
		char *value = strsep(&rest, ",");
		const char *key = strsep(&value, "=");

		result = parse_option(procfs, key, value ?: "");
	}
	return result;
}

static void release(void *context)
{
	struct procfs *procfs = context;

	pid_space_put(procfs->pids);
	free(procfs);
}

int procfs_new(struct pid_space *pids, const char *data, struct dentry **root)
{
	static const struct synth_type whole = { "proc", PROC_SUPER_MAGIC, &top, release };
	static const struct synth_type pids_only = { "proc", PROC_SUPER_MAGIC, &pids_only_top,
						     release };
	AUTO(free) struct procfs *procfs = calloc(1, sizeof(*procfs));
	int result = procfs ? parse_options(procfs, data) : -ENOMEM;

	if (result < 0)
		return result;
	procfs->pids = pids;
	result = synth_new(procfs->pids_only ? &pids_only : &whole, procfs, root);
	if (result == 0)
		pid_space_get(TAKE(procfs)->pids);
	return result;
}

int proc_directory_pid(const struct file *file, struct pid **pid)
{
	const struct synth_node *node = file->inode ? synth_node_of(file->inode) : NULL;

	if (!node || node->entry != &proc_process_directory)
		return -EBADF;

	const struct task *task = proc_task(node);
	if (!task)
		return -ESRCH;
	*pid = task->pid;
	return 0;
}
