/* net.ipv6.conf.NAME.disable_ipv6. `all` sets every other one, and `default` is for interfaces that
 * are yet to come. A node's id is its interface's index. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "net/link/interface.h"
#include "net/netstack.h"
#include "net/tunable.h"
#include "net/tunable_parts.h"

enum {
	ID_ALL = -1,
	ID_DEFAULT = -2,
};

static int show(const struct synth_node *node, struct task *task UNUSED, struct buffer *text)
{
	bool disabled =
		node->id == ID_ALL ? tunables.v6_disabled_for_all : tunables.v6_disabled_by_default;

	if (node->id > 0)
		disabled = interface_place(node->id)->v6_disabled;
	buffer_printf(text, "%d\n", disabled);
	return 0;
}

static int store(const struct synth_node *node, struct task *task UNUSED, const char *text,
		 size_t length UNUSED)
{
	char *end;
	bool disabled = strtol(text, &end, 0) != 0;

	if (end == text || (*end && !isspace((unsigned char)*end)))
		return -EINVAL;
	if (node->id == ID_ALL)
		tunables.v6_disabled_for_all = disabled;
	if (node->id < 0)
		tunables.v6_disabled_by_default = disabled;
	for (uint32_t index = LOOPBACK_INDEX; interface_place(index); index++)
		if (node->id == ID_ALL || node->id == index)
			interface_disable_v6(interface_place(index), disabled);
	return 0;
}

/* A container's sysctls are set at `create`, and its interfaces are described only at `start`. */
static long id_of(const char *name)
{
	if (strcmp(name, "all") == 0)
		return ID_ALL;
	if (strcmp(name, "default") == 0)
		return ID_DEFAULT;

	const struct interface *interface = interface_by_name(name);
	if (!interface && !netstack_has_started())
		interface = interface_expect(name);
	return interface ? interface->config.index : 0;
}

static int lookup(const struct synth_node *dir UNUSED, struct task *task UNUSED, const char *name,
		  struct synth_node *child)
{
	static const struct synth_entry settings[] = {
		{ "disable_ipv6", S_IFREG | 0644, .show = show, .store = store },
		{ 0 },
	};
	static const struct synth_entry directory = { "", S_IFDIR | 0555, .children = settings };

	child->entry = &directory;
	child->id = id_of(name);
	return child->id ? 0 : -ENOENT;
}

static int list(const struct synth_node *dir UNUSED, struct task *task UNUSED,
		struct synth_listing *listing)
{
	int result = synth_list(listing, "all", S_IFDIR) ?: synth_list(listing, "default", S_IFDIR);

	list_for_each(struct interface, interface, &all_interfaces, member)
		result = result ?: synth_list(listing, interface->config.name, S_IFDIR);
	return result;
}

const struct synth_entry ipv6_conf_entries[] = {
	{ "conf", S_IFDIR | 0555, .lookup = lookup, .list = list },
	{ 0 },
};
