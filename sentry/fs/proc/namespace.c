/* /proc/PID/ns. A guest can neither make nor enter a namespace, but programs compare these links to
 * learn whether two processes share one. */
#include "fs/proc/node.h"

#include <linux/nsfs.h>
#include <linux/sched.h>
#include <string.h>

#include "fs/proc/proc.h"
#include "kernel/cred_change.h"
#include "vfs/file_snapshot.h"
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

/* Every namespace here is a topmost one, whose parent and owner are out of reach. */
static long namespace_ioctl(struct file *file, struct task *task UNUSED, unsigned request,
			    uint64_t arg UNUSED)
{
	unsigned type = proc_namespace_type(file);

	switch (request) {
	case NS_GET_NSTYPE:
		return type;
	case NS_GET_PARENT:
		return type == CLONE_NEWPID || type == CLONE_NEWUSER ? -EPERM : -EINVAL;
	case NS_GET_USERNS:
		return -EPERM;
	default:
		return -ENOTTY;
	}
}

static void namespace_snapshot(struct snapshot *snapshot, struct file *file);

static const struct file_ops namespace_ops = {
	.name = "namespace",
	.ioctl = namespace_ioctl,
	.snapshot = namespace_snapshot,
};
FILE_KIND(namespace_ops);

static int open_namespace(const struct synth_node *node UNUSED, struct task *task UNUSED,
			  struct file *file)
{
	file_set_ops(file, &namespace_ops, NULL);
	return 0;
}

static const struct synth_entry namespace_file = {
	.name = "namespace",
	.mode = PROC_PUBLIC,
	.open = open_namespace,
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

static int namespace_path(uint64_t inode, struct path *path)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	struct mount *mount = namespace_mount();

	buffer_printf(&name, "%lu", inode);
	if (!mount || name.failed)
		return -ENOMEM;

	int result = dentry_lookup(mount->root, name.data, name.size, NULL, &path->dentry);
	if (result == 0)
		path->mount = mount_get(mount);
	return result;
}

static int jump_to_namespace(const struct synth_node *node, struct task *task, struct path *to)
{
	struct task *target;

	return proc_live_task(node, task, &target)
		       ?: namespace_path(namespace_inode(target, node->entry->arg), to);
}

static void namespace_snapshot(struct snapshot *snapshot, struct file *file)
{
	uint64_t inode = file->inode ? file->inode->attr.ino : 0;
	struct path path;

	SNAPSHOT_FIELD(snapshot, "namespace.inode", inode);
	if (!snapshot_is_loading(snapshot) ||
	    !snapshot_check(snapshot, namespace_path(inode, &path) == 0, "namespace"))
		return;
	file->mount = path.mount;
	file->dentry = path.dentry;
	file->inode = inode_get(path_inode(&path));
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

static char *id_maps[CRED_GROUP + 1];

static int set_id_map(enum cred_id_kind kind, const char *text)
{
	if (text[0] == '\0')
		return 0;
	free(id_maps[kind]);
	id_maps[kind] = strdup(text);
	return id_maps[kind] ? 0 : -ENOMEM;
}

int procfs_set_id_maps(const char *users, const char *groups)
{
	return set_id_map(CRED_USER, users) ?: set_id_map(CRED_GROUP, groups);
}

int proc_show_id_map(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	buffer_add_text(out, id_maps[node->entry->arg] ?: "         0          0 4294967295\n");
	return 0;
}
