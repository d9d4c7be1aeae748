#include "audit/lineage.h"

#include <string.h>

#include "audit/describe.h"
#include "audit/tally.h"
#include "base/auto.h"
#include "base/visible.h"

void lineage_init(struct lineage *lineage)
{
	*lineage = (struct lineage){ 0 };
	list_init(&lineage->nodes);
}

void lineage_fini(struct lineage *lineage)
{
	list_for_each_safe(struct lineage_node, node, &lineage->nodes, link) {
		free(node->command);
		free(node);
	}
	hash_fini(&lineage->by_pid);
}

static struct lineage_node *node_of(struct lineage *lineage, const struct entry *entry, int64_t pid)
{
	uint64_t container = hash_bytes(entry->container, strlen(entry->container), 0);
	uint64_t hash = hash_number(container + pid);

	hash_for_each_match(struct lineage_node, known, &lineage->by_pid, by_pid, hash)
		if (known->pid == pid && known->container == container)
			return known;

	struct lineage_node *node = lineage->count < LINEAGE_MAX ? calloc(1, sizeof(*node)) : NULL;
	if (!node) {
		lineage->overflowed = true;
		return NULL;
	}
	node->container = container;
	node->pid = pid;
	node->first_time = node->last_time = entry->time;
	list_init(&node->children);
	list_append(&lineage->nodes, &node->link);
	hash_add(&lineage->by_pid, &node->by_pid, hash);
	lineage->count++;
	return node;
}

static void adopt(struct lineage_node *parent, struct lineage_node *child)
{
	/* A forged log could make a loop. */
	for (const struct lineage_node *above = parent; above; above = above->parent)
		if (above == child)
			return;
	child->parent = parent;
	list_append(&parent->children, &child->sibling);
}

static void name_node(struct lineage_node *node, const struct entry *entry, bool ran_program)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	if (ran_program)
		describe_command(&text, entry);
	else
		visible_add_text(&text, entry->comm);
	free(node->command);
	node->command = strdup(tally_shorten(&text));
	node->ran_program = ran_program;
}

/* A process that runs a second program goes on as its own child, so that both stay in the tree. */
static struct lineage_node *succeed(struct lineage *lineage, struct lineage_node *node,
				    const struct entry *entry)
{
	hash_remove(&lineage->by_pid, &node->by_pid);

	struct lineage_node *successor = node_of(lineage, entry, node->pid);
	if (successor)
		adopt(node, successor);
	return successor;
}

static void find_parent(struct lineage *lineage, struct lineage_node *node,
			const struct entry *entry)
{
	int64_t pid = entry_number(entry->json, "ppid");
	struct lineage_node *parent = pid > 0 ? node_of(lineage, entry, pid) : NULL;

	if (parent)
		adopt(parent, node);
}

void lineage_add(struct lineage *lineage, const struct entry *entry)
{
	if (!entry->syscall[0] || entry->pid <= 0 || entry->time < 0)
		return;
	struct lineage_node *node = node_of(lineage, entry, entry->pid);
	if (!node)
		return;

	node->last_time = MAX(node->last_time, entry->time);
	node->refusals += strcmp(entry->verdict, "deny") == 0;
	if (!node->parent)
		find_parent(lineage, node, entry);

	bool ran_program = strcmp(entry->effect, "exec") == 0 && !entry->error_name[0];
	if (ran_program && node->ran_program && !(node = succeed(lineage, node, entry)))
		return;
	if (ran_program || !node->command)
		name_node(node, entry, ran_program);

	if (strcmp(entry->syscall, "exit_group") == 0) {
		node->exited = true;
		node->status = (uint8_t)entry_number(entry->args, "status");
		hash_remove(&lineage->by_pid, &node->by_pid);
	}
}

static const struct lineage_node *next_root(const struct lineage *lineage, const struct list *after)
{
	for (const struct list *link = after->next; link != &lineage->nodes; link = link->next) {
		const struct lineage_node *node = container_of(link, struct lineage_node, link);

		if (!node->parent)
			return node;
	}
	return NULL;
}

const struct lineage_node *lineage_next(const struct lineage *lineage,
					const struct lineage_node *node, size_t *depth)
{
	if (!node) {
		*depth = 0;
		return next_root(lineage, &lineage->nodes);
	}
	if (!list_is_empty(&node->children)) {
		++*depth;
		return list_first(&node->children, struct lineage_node, sibling);
	}
	for (; node->parent; node = node->parent, --*depth) {
		const struct lineage_node *sibling =
			list_next(&node->parent->children, node, sibling);

		if (sibling)
			return sibling;
	}
	return next_root(lineage, &node->link);
}
