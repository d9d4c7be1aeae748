/* /sys/class/net: a directory for each interface, whose index is the node's id. */
#include <errno.h>
#include <inttypes.h>
#include <net/if_arp.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "net/link/interface.h"
#include "net/proc.h"

enum property {
	ADDRESS,
	FLAGS,
	INDEX,
	MTU,
	STATE,
	TYPE
};

static int show_property(const struct synth_node *node, struct task *task UNUSED,
			 struct buffer *out)
{
	const struct interface *interface = interface_place(node->id);
	const struct interface_config *config = &interface->config;
	bool loopback = interface_is_loopback(interface);

	switch ((enum property)node->entry->arg) {
	case ADDRESS:
		for (size_t i = 0; i < sizeof(config->mac); i++)
			buffer_printf(out, i ? ":%02x" : "%02x", config->mac[i]);
		break;
	case FLAGS:
		buffer_printf(out, "%#x", (uint16_t)interface_flags(interface));
		break;
	case INDEX:
		buffer_printf(out, "%u", config->index);
		break;
	case MTU:
		buffer_printf(out, "%u", config->mtu);
		break;
	case STATE:
		buffer_add_text(out, loopback ? "unknown" : "up");
		break;
	case TYPE:
		buffer_printf(out, "%d", loopback ? ARPHRD_LOOPBACK : ARPHRD_ETHER);
		break;
	}
	buffer_add_text(out, "\n");
	return 0;
}

static int show_counter(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	uint64_t count;

	memcpy(&count, (const char *)interface_place(node->id) + node->entry->arg, sizeof(count));
	buffer_printf(out, "%" PRIu64 "\n", count);
	return 0;
}

#define COUNTER(name, member)                                                                  \
	{                                                                                      \
		name, S_IFREG | 0444, offsetof(struct interface, member), .show = show_counter \
	}
#define PROPERTY(name, property)                                      \
	{                                                             \
		name, S_IFREG | 0444, property, .show = show_property \
	}

static const struct synth_entry counters[] = {
	COUNTER("rx_bytes", received.bytes),
	COUNTER("rx_dropped", received.dropped),
	COUNTER("rx_errors", received.errors),
	COUNTER("rx_packets", received.packets),
	COUNTER("tx_bytes", sent.bytes),
	COUNTER("tx_dropped", sent.dropped),
	COUNTER("tx_errors", sent.errors),
	COUNTER("tx_packets", sent.packets),
	{ 0 },
};

static const struct synth_entry properties[] = {
	PROPERTY("address", ADDRESS), { "carrier", S_IFREG | 0444, .text = "1\n" },
	PROPERTY("flags", FLAGS),     PROPERTY("ifindex", INDEX),
	PROPERTY("iflink", INDEX),    PROPERTY("mtu", MTU),
	PROPERTY("operstate", STATE), { "statistics", S_IFDIR | 0755, .children = counters },
	PROPERTY("type", TYPE),	      { 0 },
};

static int lookup_interface(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			    const char *name, struct synth_node *child)
{
	static const struct synth_entry directory = { "", S_IFDIR | 0755, .children = properties };
	const struct interface *interface = interface_by_name(name);

	if (!interface)
		return -ENOENT;
	child->entry = &directory;
	child->id = interface->config.index;
	return 0;
}

static int list_interfaces(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			   struct synth_listing *listing)
{
	list_for_each(struct interface, interface, &all_interfaces, member)
		if (synth_list(listing, interface->config.name, S_IFDIR) < 0)
			return -ENOMEM;
	return 0;
}

const struct synth_entry net_sysfs_class = { "net", S_IFDIR | 0755, .lookup = lookup_interface,
					     .list = list_interfaces };
