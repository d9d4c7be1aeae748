/* The top of /proc. */
#include "fs/proc/proc.h"

#include <linux/magic.h>

#include "fs/proc/node.h"
#include "kernel/usage.h"
#include "vfs/file.h"

static int show_self(const struct synth_node *node, struct task *task, struct buffer *out)
{
	if (!task || task->pid->space != node->context)
		return -ENOENT;
	buffer_printf(out, "%d", task_pid(task));
	if (node->entry->arg == USAGE_OF_TASK)
		buffer_printf(out, "/task/%d", task_tid(task));
	return 0;
}

/* Any task can be named, though only processes are listed. */
static int lookup_process(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			  const char *name, struct synth_node *child)
{
	child->entry = &proc_process_directory;
	child->id = proc_parse_name(name);
	return child->id > 0 && proc_task(child) ? 0 : -ENOENT;
}

/* Processes are listed in order of birth, which is nearly that of their numbers. */
static int list_processes(const struct synth_node *dir, struct task *task UNUSED,
			  struct synth_listing *listing)
{
	list_for_each(struct container, container, &containers, link) {
		if (container->pids != dir->context)
			continue;
		list_for_each(struct process, process, &container->processes, container_link)
			if (proc_list_number(listing, process->pid->number, S_IFDIR) < 0)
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

static void release(void *context)
{
	pid_space_put(context);
}

int procfs_new(struct pid_space *pids, struct dentry **root)
{
	static const struct synth_type type = { "proc", PROC_SUPER_MAGIC, &top, release };
	int result = synth_new(&type, pids, root);

	if (result == 0)
		pid_space_get(pids);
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
