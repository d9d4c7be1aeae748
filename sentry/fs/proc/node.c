#include "fs/proc/node.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "kernel/inspect.h"
#include "vfs/context.h"

struct task *proc_task(const struct synth_node *node)
{
	const struct pid *pid = pid_find(proc_pids(node), (pid_t)node->id);

	return pid ? pid->task : NULL;
}

int proc_live_task(const struct synth_node *node, const struct task *viewer, struct task **task)
{
	struct task *found = proc_task(node);

	if (found && found->state == TASK_DEAD)
		found = process_any_task(found->process);
	if (!found || !found->mm || !found->fds || !found->fs)
		return -ENOENT;
	if (viewer && !task_may_inspect(viewer, found, INSPECT_FS_IDS))
		return -EACCES;
	*task = found;
	return 0;
}

int proc_permit_inspector(const struct synth_node *node, struct task *task, unsigned mask UNUSED)
{
	struct task *target;

	return proc_live_task(node, task, &target) == -EACCES ? -EACCES : 0;
}

long proc_parse_name(const char *name)
{
	long number;

	if (name[strspn(name, "0123456789")] != '\0' || (name[0] == '0' && name[1] != '\0'))
		return -ENOENT;
	return proc_parse_number(name, 0, INT_MAX, &number) < 0 ? -ENOENT : number;
}

int proc_list_number(struct synth_listing *listing, long number, mode_t mode)
{
	char name[sizeof("-9223372036854775808")];

	snprintf(name, sizeof(name), "%ld", number);
	return synth_list(listing, name, mode);
}

int proc_parse_number(const char *text, long low, long high, long *number)
{
	char *end;
	long value = strtol(text, &end, 0);

	if (end == text || value < low || value > high)
		return -EINVAL;
	while (isspace((unsigned char)*end))
		end++;
	if (*end != '\0')
		return -EINVAL;
	*number = value;
	return 0;
}

int proc_print_path(const struct path *path, const struct task *viewer, struct buffer *out)
{
	char text[PATH_MAX];
	int length = viewer ? path_format(path, &viewer->fs->root, text, sizeof(text)) : -ENOENT;

	if (length < 0)
		return length;
	buffer_add(out, text, length);
	return 0;
}

int proc_stat_owner(const struct synth_node *node, struct inode_attr *attr)
{
	const struct task *task = proc_task(node);

	if (!task)
		return -ENOENT;
	if (!task->process->undumpable || node->entry->mode == PROC_DIRECTORY) {
		attr->uid = task->cred->euid;
		attr->gid = task->cred->egid;
	}
	return 0;
}
