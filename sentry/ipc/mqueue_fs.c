/* /dev/mqueue, which lists the queues and shows their state. A node's id is its queue's serial
 * number. */
#include "ipc/mqueue_state.h"

#include "vfs/synth.h"

#define MQUEUE_MAGIC 0x19800202

static const struct mqueue *queue_of_node(const struct synth_node *node)
{
	const struct ipc_space *space = node->context;

	list_for_each(struct mqueue, queue, &space->queues, link)
		if (queue->serial == node->id)
			return queue;
	return NULL;
}

static int node_show(const struct synth_node *node, struct task *task, struct buffer *out)
{
	const struct mqueue *queue = queue_of_node(node);

	if (!queue)
		return -ENOENT;
	mqueue_show(queue, task, out);
	return 0;
}

static int node_stat(const struct synth_node *node, struct inode_attr *attr)
{
	const struct mqueue *queue = queue_of_node(node);

	if (!queue)
		return -ENOENT;
	attr->mode = queue->attr.mode;
	attr->uid = queue->attr.uid;
	attr->gid = queue->attr.gid;
	attr->size = MQUEUE_STATUS_SIZE;
	return 0;
}

static int root_lookup(const struct synth_node *dir, struct task *task UNUSED, const char *name,
		       struct synth_node *child)
{
	static const struct synth_entry entry = {
		.name = "queue",
		.mode = S_IFREG,
		.show = node_show,
		.stat = node_stat,
	};
	const struct mqueue *queue = mqueue_find(dir->context, name);

	if (!queue)
		return -ENOENT;
	child->entry = &entry;
	child->id = queue->serial;
	return 0;
}

static int root_list(const struct synth_node *dir, struct task *task UNUSED,
		     struct synth_listing *listing)
{
	const struct ipc_space *space = dir->context;

	list_for_each(struct mqueue, queue, &space->queues, link)
		if (synth_list(listing, queue->name, S_IFREG) < 0)
			return -ENOMEM;
	return 0;
}

static void space_release(void *context)
{
	ipc_space_put(context);
}

int mqueuefs_new(struct ipc_space *space, struct dentry **root)
{
	static const struct synth_entry top = {
		.name = "",
		.mode = S_IFDIR | S_ISVTX | ACCESSPERMS,
		.lookup = root_lookup,
		.list = root_list,
	};
	static const struct synth_type type = { "mqueue", MQUEUE_MAGIC, &top, space_release };

	int result = synth_new(&type, space, root);
	if (result == 0)
		ipc_space_get(space);
	return result;
}
