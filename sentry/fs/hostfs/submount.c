/* Letting go of the host's mounts within a grant.
 *
 * The host cannot unmount what has propagated into a grant while the sentry holds a descriptor in
 * it, and cached names hold descriptors. So the dentries of each such mount are kept on a list, and
 * those that nobody uses are evicted once no path has led into the mount for a while. */
#include "base/timer.h"
#include "fs/hostfs/node.h"

#define SWEEP_PERIOD (500 * NS_PER_MS)

struct host_submount {
	struct dentry *root; /* whose node owns this */
	struct list nodes; /* the newest first, so mostly children before their parents */
	struct timer sweep;
	bool visited; /* since the last sweep */
};

static void evict_unused(struct host_submount *submount)
{
	struct list kept = LIST_INIT(kept);
	struct host_node *node;

	/* One eviction can free any number of other nodes, so no iterator would stay valid. */
	while ((node = list_first(&submount->nodes, struct host_node, submount_link))) {
		list_remove(&node->submount_link);
		list_append(&kept, &node->submount_link);
		dentry_evict(node->dentry);
	}
	list_splice(&submount->nodes, &kept);
}

static void sweep(struct timer *timer)
{
	struct host_submount *submount = container_of(timer, struct host_submount, sweep);

	timer_arm(timer, clock_now() + SWEEP_PERIOD, sweep);
	if (submount->visited) {
		submount->visited = false;
		return;
	}

	struct dentry *root = dentry_get(submount->root);

	evict_unused(submount);
	if (root->references == 1)
		dentry_drop(root);
	dentry_put(root);
}

int host_submount_begin(struct dentry *root)
{
	struct host_node *node = host_node_of(root);

	if (node->submount && node->submount->root == root)
		return 0;

	struct host_submount *submount = calloc(1, sizeof(*submount));
	if (!submount)
		return -ENOMEM;

	/* A mount within another stays on the outer one's list as well. */
	submount->root = root;
	list_init(&submount->nodes);
	timer_arm(&submount->sweep, clock_now() + SWEEP_PERIOD, sweep);
	node->submount = submount;
	return 0;
}

void host_submount_join(struct dentry *dentry)
{
	struct host_node *node = host_node_of(dentry);

	node->submount = host_node_of(dentry->parent)->submount;
	if (node->submount)
		list_prepend(&node->submount->nodes, &node->submount_link);
}

void host_submount_visit(const struct host_node *node)
{
	if (node->submount)
		node->submount->visited = true;
}

static void submount_free(struct host_submount *submount)
{
	/* What the guest has renamed into another view of the same mount outlives the root. */
	list_for_each_safe(struct host_node, node, &submount->nodes, submount_link) {
		list_remove(&node->submount_link);
		if (node->submount == submount)
			node->submount = NULL;
	}
	timer_cancel(&submount->sweep);
	free(submount);
}

void host_submount_leave(struct host_node *node)
{
	list_remove(&node->submount_link);
	if (node->submount && node->submount->root == node->dentry)
		submount_free(node->submount);
}
