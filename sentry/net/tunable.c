#include "net/tunable.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "net/proc.h"
#include "net/tunable_parts.h"
#include "protocol/interface.h"

#define SECONDS_MAX (INT32_MAX / 1000)

struct tunables tunables = {
	.backlog_max = 4096,
	.send_buffer_max = 4 * MIB,
	.receive_buffer_max = 4 * MIB,
	.unix_queue_max = 512,
	.unprivileged_port = IPPORT_RESERVED,
	.local_ports = { EPHEMERAL_PORT_FIRST, EPHEMERAL_PORT_LAST },
	.ping_groups = { 0, INT32_MAX },
	.keepalive_idle = 7200,
	.keepalive_interval = 75,
	.keepalive_count = 9,
	.syn_retries = 6,
	.fin_timeout = 60,
	.tcp_receive_buffer = { 4 * KIB, 128 * KIB, 2 * MIB },
	.tcp_send_buffer = { 4 * KIB, 16 * KIB, 2 * MIB },
	.unsent_low_water = UINT32_MAX,
	.slow_start_after_idle = 1,
	.syn_cookies = 1,
	.syn_backlog = 4096,
};

enum directory {
	CORE,
	IPV4,
	IPV6,
	UNIX
};

static const struct tunable {
	enum directory directory;
	const char *name;
	unsigned *values;
	size_t count;
	unsigned least, most;
} table[] = {
	{ CORE, "rmem_max", &tunables.receive_buffer_max, 1, 4 * KIB, INT32_MAX },
	{ CORE, "somaxconn", &tunables.backlog_max, 1, 0, INT32_MAX },
	{ CORE, "wmem_max", &tunables.send_buffer_max, 1, 4 * KIB, INT32_MAX },
	{ IPV4, "ip_forward", &tunables.forwarding, 1, 0, 1 },
	{ IPV4, "ip_local_port_range", tunables.local_ports, 2, 1, UINT16_MAX },
	{ IPV4, "ip_unprivileged_port_start", &tunables.unprivileged_port, 1, 0, UINT16_MAX },
	{ IPV4, "ping_group_range", tunables.ping_groups, 2, 0, UINT32_MAX },
	{ IPV4, "tcp_fin_timeout", &tunables.fin_timeout, 1, 0, SECONDS_MAX },
	{ IPV4, "tcp_keepalive_intvl", &tunables.keepalive_interval, 1, 1, SECONDS_MAX },
	{ IPV4, "tcp_keepalive_probes", &tunables.keepalive_count, 1, 1, UINT8_MAX },
	{ IPV4, "tcp_keepalive_time", &tunables.keepalive_idle, 1, 1, SECONDS_MAX },
	{ IPV4, "tcp_max_syn_backlog", &tunables.syn_backlog, 1, 0, INT32_MAX },
	{ IPV4, "tcp_notsent_lowat", &tunables.unsent_low_water, 1, 0, UINT32_MAX },
	{ IPV4, "tcp_rmem", tunables.tcp_receive_buffer, 3, 1, INT32_MAX },
	{ IPV4, "tcp_slow_start_after_idle", &tunables.slow_start_after_idle, 1, 0, UINT8_MAX },
	{ IPV4, "tcp_syn_retries", &tunables.syn_retries, 1, 1, INT8_MAX },
	{ IPV4, "tcp_syncookies", &tunables.syn_cookies, 1, 0, 2 },
	{ IPV4, "tcp_tw_reuse", &tunables.time_wait_reuse, 1, 0, 2 },
	{ IPV4, "tcp_wmem", tunables.tcp_send_buffer, 3, 1, INT32_MAX },
	{ IPV6, "bindv6only", &tunables.v6_only, 1, 0, 1 },
	{ UNIX, "max_dgram_qlen", &tunables.unix_queue_max, 1, 0, INT32_MAX },
};

static int show(const struct synth_node *node, struct task *task UNUSED, struct buffer *text)
{
	const struct tunable *tunable = &table[node->subid];

	for (size_t i = 0; i < tunable->count; i++)
		buffer_printf(text, "%u%c", tunable->values[i],
			      i + 1 < tunable->count ? '\t' : '\n');
	return 0;
}

static int store(const struct synth_node *node, struct task *task UNUSED, const char *text,
		 size_t length UNUSED)
{
	const struct tunable *tunable = &table[node->subid];
	unsigned values[TUNABLE_VALUES_MAX] = { 0 };

	for (size_t i = 0; i < tunable->count; i++) {
		char *end;
		unsigned long value = strtoul(text, &end, 0);

		if (end == text || value < tunable->least || value > tunable->most)
			return -EINVAL;
		values[i] = (unsigned)value;
		text = end;
	}
	while (isspace((unsigned char)*text))
		text++;
	if (*text || (tunable->values == tunables.local_ports && values[0] > values[1]))
		return -EINVAL;
	memcpy(tunable->values, values, tunable->count * sizeof(values[0]));
	return 0;
}

static int lookup(const struct synth_node *dir, struct task *task UNUSED, const char *name,
		  struct synth_node *child)
{
	static const struct synth_entry file = { "", S_IFREG | 0644, .show = show, .store = store };

	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (table[i].directory == dir->entry->arg && strcmp(table[i].name, name) == 0) {
			child->entry = &file;
			child->subid = (long)i;
			return 0;
		}
	}
	return -ENOENT;
}

static int list(const struct synth_node *dir, struct task *task UNUSED,
		struct synth_listing *listing)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (table[i].directory == dir->entry->arg &&
		    synth_list(listing, table[i].name, S_IFREG) < 0)
			return -ENOMEM;
	return 0;
}

#define DIRECTORY(name, which) name, S_IFDIR | 0555, which, .lookup = lookup, .list = list

const struct synth_entry net_sysctl_entries[] = {
	{ DIRECTORY("core", CORE) },
	{ DIRECTORY("ipv4", IPV4), .children = reserved_ports_entries },
	{ DIRECTORY("ipv6", IPV6), .children = ipv6_conf_entries },
	{ DIRECTORY("unix", UNIX) },
	{ 0 },
};
