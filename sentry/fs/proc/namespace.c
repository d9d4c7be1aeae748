/* /proc/PID/ns. A guest can neither make nor enter a namespace, but programs compare these links to
 * learn whether two processes share one. */
#include "fs/proc/node.h"

#include <linux/sched.h>
#include <string.h>

#include "fs/proc/proc.h"
#include "vfs/file.h"
#include "vfs/mount.h"

#define NAMESPACE_FIRST_INODE 4026532000UL
#define NSFS_MAGIC 0x6e736673
#define TYPE_BITS 32

static const void *namespace_of(const struct container *container, long type)
{
	switch (type) {
	case CLONE_NEWIPC:
		return container->ipc;
	case CLONE_NEWPID:
		return container->pids;
	case CLONE_NEWUTS:
		return container->uts;
	case CLONE_NEWNS:
	case CLONE_NEWCGROUP:
		return container;
	default:
		return NULL; /* the whole sandbox has one */
	}
}

/* Equal for two tasks exactly when they share the namespace: the rank of the first container
 * that has it tells namespaces of one type apart. */
static uint64_t namespace_inode(const struct task *task, long type)
{
	const void *namespace = namespace_of(task_container(task), type);
	uint64_t inode = NAMESPACE_FIRST_INODE + __builtin_ctzl(type);

	list_for_each(struct container, container, &containers, link) {
		if (namespace_of(container, type) == namespace)
			break;
		inode += TYPE_BITS;
	}
	return inode;
}

static int show_namespace(const struct synth_node *node, struct task *task, struct buffer *out)
{
	const char *name = node->entry->name;
	struct task *target;
	int result = proc_live_task(node, task, &target);

	if (result == 0)
		buffer_printf(out, "%.*s:[%lu]", (int)strcspn(name, "_"), name,
			      namespace_inode(target, node->entry->arg));
	return result;
}

/* The links lead into a file system that is mounted nowhere. Its files are empty, and named by
 * their inode numbers. */
static int stat_namespace(const struct synth_node *node, struct inode_attr *attr)
{
	attr->ino = node->id;
	return 0;
}

static const struct synth_entry namespace_file = {
	.name = "namespace",
	.mode = PROC_PUBLIC,
	.text = "",
	.stat = stat_namespace,
};

static int lookup_namespace(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			    const char *name, struct synth_node *child)
{
	child->entry = &namespace_file;
	child->id = strtol(name, NULL, 10);
	return 0;
}

static struct mount *namespace_mount(void)
{
	static const struct synth_entry top = { "", S_IFDIR, .lookup = lookup_namespace };
	static const struct synth_type type = { "nsfs", NSFS_MAGIC, &top, NULL };
	static struct mount *mount;
	AUTO(dentry_put) struct dentry *root = NULL;

	if (!mount && synth_new(&type, NULL, &root) == 0)
		mount = mount_new(root, type.name, MOUNT_READ_ONLY);
	return mount;
}

static int jump_to_namespace(const struct synth_node *node, struct task *task, struct path *to)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	struct mount *mount = namespace_mount();
	struct task *target;

	int result = proc_live_task(node, task, &target);
	if (result < 0)
		return result;
	buffer_printf(&name, "%lu", namespace_inode(target, node->entry->arg));
	if (!mount || name.failed)
		return -ENOMEM;

	result = dentry_lookup(mount->root, name.data, name.size, task, &to->dentry);
	if (result == 0)
		to->mount = mount_get(mount);
	return result;
}

const struct synth_entry proc_namespace_entries[] = {
	{ "cgroup", PROC_LINK, CLONE_NEWCGROUP, .show = show_namespace, .jump = jump_to_namespace },
	{ "ipc", PROC_LINK, CLONE_NEWIPC, .show = show_namespace, .jump = jump_to_namespace },
	{ "mnt", PROC_LINK, CLONE_NEWNS, .show = show_namespace, .jump = jump_to_namespace },
	{ "net", PROC_LINK, CLONE_NEWNET, .show = show_namespace, .jump = jump_to_namespace },
	{ "pid", PROC_LINK, CLONE_NEWPID, .show = show_namespace, .jump = jump_to_namespace },
	{ "pid_for_children", PROC_LINK, CLONE_NEWPID, .show = show_namespace,
	  .jump = jump_to_namespace },
	{ "user", PROC_LINK, CLONE_NEWUSER, .show = show_namespace, .jump = jump_to_namespace },
	{ "uts", PROC_LINK, CLONE_NEWUTS, .show = show_namespace, .jump = jump_to_namespace },
	{ 0 },
};

unsigned proc_namespace_type(const struct file *file)
{
	const struct synth_node *node = file->inode ? synth_node_of(file->inode) : NULL;

	if (!node || node->entry != &namespace_file)
		return 0;
	return 1U << (node->id - NAMESPACE_FIRST_INODE) % TYPE_BITS;
}
