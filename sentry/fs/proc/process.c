/* /proc/PID and /proc/PID/task/TID: their layout, their links and their small files. */
#include "fs/proc/node.h"

#include <string.h>

#include "kernel/cred_change.h"
#include "kernel/usage.h"
#include "mm/mm.h"
#include "net/proc.h"
#include "vfs/context.h"
#include "vfs/file.h"
#include "vfs/mount.h"

#define OOM_ADJUST_MAX 1000
#define COREDUMP_FILTER_ALL 0x1ff

enum place {
	PLACE_CWD,
	PLACE_ROOT,
	PLACE_EXE,
};

static int jump_to_place(const struct synth_node *node, struct task *task, struct path *to)
{
	struct task *target;
	int result = task ? proc_live_task(node, task, &target) : -ENOENT;

	if (result < 0)
		return result;
	if (node->entry->arg == PLACE_EXE)
		return target->mm->exe ? path_of_file(target->mm->exe, to) : -ENOENT;
	*to = path_get(node->entry->arg == PLACE_CWD ? &target->fs->cwd : &target->fs->root);
	return 0;
}

static int show_place(const struct synth_node *node, struct task *task, struct buffer *out)
{
	AUTO(path_put) struct path path = { 0 };

	return jump_to_place(node, task, &path) ?: proc_print_path(&path, task, out);
}

static int show_mounts(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	struct task *target;

	if (proc_live_task(node, NULL, &target) < 0)
		return -EINVAL;
	return mount_table_show(&target->fs->root, node->entry->arg, out);
}

static int show_comm(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	buffer_printf(out, "%s\n", target->comm);
	return 0;
}

static int store_comm(const struct synth_node *node, struct task *task, const char *text,
		      size_t length UNUSED)
{
	struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	if (target->process != task->process)
		return -EINVAL;
	strncpy(target->comm, text, sizeof(target->comm) - 1);
	return 0;
}

static int show_children(const struct synth_node *node, struct task *task UNUSED,
			 struct buffer *out)
{
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	list_for_each(struct process, child, &target->process->children, child_link)
		if (child->parent_task == target)
			buffer_printf(out, "%d ", child->pid->number);
	return 0;
}

enum setting {
	SETTING_OOM_ADJUST,
	SETTING_COREDUMP_FILTER,
	SETTING_PERSONALITY,
	SETTING_TIMER_SLACK,
};

static int show_setting(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	if (node->entry->arg == SETTING_OOM_ADJUST)
		buffer_printf(out, "%d\n", target->process->oom_score_adj);
	else if (node->entry->arg == SETTING_COREDUMP_FILTER)
		buffer_printf(out, "%08x\n", target->process->coredump_filter);
	else if (node->entry->arg == SETTING_PERSONALITY)
		buffer_printf(out, "%08x\n", target->personality);
	else
		buffer_printf(out, "%lu\n", target->sched.timer_slack);
	return 0;
}

static int store_oom_adjust(const struct synth_node *node, struct task *task, const char *text,
			    size_t length UNUSED)
{
	const struct task *target = proc_task(node);
	long value;

	if (!target)
		return -ESRCH;
	if (proc_parse_number(text, -OOM_ADJUST_MAX, OOM_ADJUST_MAX, &value) < 0)
		return -EINVAL;

	int *current = &target->process->oom_score_adj;
	if (value < MIN(*current, 0) && !cred_capable(task->cred, CAP_SYS_RESOURCE))
		return -EACCES;
	*current = (int)value;
	return 0;
}

static int store_coredump_filter(const struct synth_node *node, struct task *task UNUSED,
				 const char *text, size_t length UNUSED)
{
	const struct task *target = proc_task(node);
	long value;

	if (!target)
		return -ESRCH;
	if (proc_parse_number(text, 0, UINT32_MAX, &value) < 0)
		return -EINVAL;
	target->process->coredump_filter = value & COREDUMP_FILTER_ALL;
	return 0;
}

/* What a process and each of its threads have alike. */
static const struct synth_entry common_entries[] = {
	{ "auxv", PROC_PRIVATE, .show = proc_show_auxv, .permit = proc_permit_inspector,
	  .stat = proc_stat_owner },
	{ "cgroup", PROC_PUBLIC, .text = "0::/\n" },
	{ "cmdline", PROC_PUBLIC, .show = proc_show_cmdline },
	{ "comm", PROC_SETTING, .show = show_comm, .store = store_comm },
	{ "cpuset", PROC_PUBLIC, .text = "/\n" },
	{ "cwd", PROC_LINK, PLACE_CWD, .show = show_place, .jump = jump_to_place },
	{ "environ", PROC_PRIVATE, .show = proc_show_environ, .permit = proc_permit_inspector,
	  .stat = proc_stat_owner },
	{ "exe", PROC_LINK, PLACE_EXE, .show = show_place, .jump = jump_to_place },
	{ "fd", S_IFDIR | 0500, .lookup = proc_lookup_fd, .list = proc_list_fd,
	  .permit = proc_permit_fd, .stat = proc_stat_owner },
	{ "fdinfo", PROC_DIRECTORY, .lookup = proc_lookup_fdinfo, .list = proc_list_fd,
	  .permit = proc_permit_inspector },
	{ "gid_map", PROC_PUBLIC, CRED_GROUP, .show = proc_show_id_map },
	{ "limits", PROC_PUBLIC, .show = proc_show_limits },
	{ "loginuid", PROC_PUBLIC, .text = "4294967295" },
	{ "maps", PROC_PUBLIC, .show = proc_show_maps, .permit = proc_permit_inspector },
	{ "mem", S_IFREG | 0600, .open = proc_open_mem, .stat = proc_stat_owner },
	{ "mountinfo", PROC_PUBLIC, MOUNT_FORMAT_MOUNTINFO, .show = show_mounts,
	  .polling = SYNTH_POLL_READABLE },
	{ "mounts", PROC_PUBLIC, MOUNT_FORMAT_MOUNTS, .show = show_mounts,
	  .polling = SYNTH_POLL_READABLE },
	{ "net", PROC_DIRECTORY, .children = net_proc_entries, .polling = SYNTH_POLL_READY },
	{ "ns", S_IFDIR | 0511, .children = proc_namespace_entries },
	{ "oom_score", PROC_PUBLIC, .text = "0\n" },
	{ "oom_score_adj", PROC_SETTING, SETTING_OOM_ADJUST, .show = show_setting,
	  .store = store_oom_adjust, .stat = proc_stat_owner },
	{ "personality", PROC_PRIVATE, SETTING_PERSONALITY, .show = show_setting,
	  .stat = proc_stat_owner },
	{ "root", PROC_LINK, PLACE_ROOT, .show = show_place, .jump = jump_to_place },
	{ "schedstat", PROC_PUBLIC, .show = proc_show_schedstat },
	{ "sessionid", PROC_PUBLIC, .text = "4294967295" },
	{ "setgroups", PROC_PUBLIC, .text = "allow\n" },
	{ "smaps", PROC_PUBLIC, .show = proc_show_smaps, .permit = proc_permit_inspector },
	{ "smaps_rollup", PROC_PUBLIC, .show = proc_show_smaps_rollup,
	  .permit = proc_permit_inspector },
	{ "statm", PROC_PUBLIC, .show = proc_show_statm },
	{ "status", PROC_PUBLIC, .show = proc_show_status },
	{ "uid_map", PROC_PUBLIC, CRED_USER, .show = proc_show_id_map },
	{ "wchan", PROC_PUBLIC, .text = "0" },
	{ 0 },
};

static const struct synth_entry thread_entries[] = {
	{ "children", PROC_PUBLIC, .show = show_children },
	{ "io", PROC_PRIVATE, USAGE_OF_TASK, .show = proc_show_io, .stat = proc_stat_owner },
	{ "stat", PROC_PUBLIC, USAGE_OF_TASK, .show = proc_show_stat },
	{ 0 },
};

static int lookup_thread(const struct synth_node *dir, struct task *task UNUSED, const char *name,
			 struct synth_node *child)
{
	static const struct synth_entry directory = {
		.name = "TID",
		.mode = PROC_DIRECTORY,
		.children = common_entries,
		.more_children = thread_entries,
		.stat = proc_stat_owner,
	};

	child->entry = &directory;
	child->id = proc_parse_name(name);

	const struct task *owner = proc_task(dir), *thread = proc_task(child);
	return owner && thread && thread->process == owner->process ? 0 : -ENOENT;
}

static int list_threads(const struct synth_node *dir, struct task *task UNUSED,
			struct synth_listing *listing)
{
	const struct task *owner = proc_task(dir);
	if (!owner)
		return -ENOENT;

	const struct process *process = owner->process;
	int result = proc_list_number(listing, process->pid->number, S_IFDIR);
	list_for_each(struct task, thread, &process->tasks, sibling)
		if (result == 0 && thread->pid != process->pid)
			result = proc_list_number(listing, task_tid(thread), S_IFDIR);
	return result;
}

/* Programs count their threads by the links of this directory. */
static int stat_threads(const struct synth_node *node, struct inode_attr *attr)
{
	int result = proc_stat_owner(node, attr);

	if (result == 0)
		attr->nlink = 2 + MAX(proc_task(node)->process->task_count, 1);
	return result;
}

static const struct synth_entry process_entries[] = {
	{ "coredump_filter", PROC_SETTING, SETTING_COREDUMP_FILTER, .show = show_setting,
	  .store = store_coredump_filter, .stat = proc_stat_owner },
	{ "io", PROC_PRIVATE, USAGE_OF_PROCESS, .show = proc_show_io, .stat = proc_stat_owner },
	{ "stat", PROC_PUBLIC, USAGE_OF_PROCESS, .show = proc_show_stat },
	{ "task", PROC_DIRECTORY, .lookup = lookup_thread, .list = list_threads,
	  .stat = stat_threads },
	{ "timerslack_ns", PROC_PUBLIC, SETTING_TIMER_SLACK, .show = show_setting },
	{ 0 },
};

const struct synth_entry proc_process_directory = {
	.name = "PID",
	.mode = PROC_DIRECTORY,
	.children = common_entries,
	.more_children = process_entries,
	.permit = proc_permit_unhidden,
	.stat = proc_stat_owner,
	.polling = SYNTH_POLL_REFUSED,
};
