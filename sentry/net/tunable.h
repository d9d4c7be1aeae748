/* The settings under /proc/sys/net, which a container's `sysctl` list may change too. */
#pragma once

struct tunables {
	unsigned backlog_max;
	unsigned send_buffer_max, receive_buffer_max;
	unsigned unix_queue_max;
	unsigned unprivileged_port;
	unsigned local_ports[2];
	unsigned ping_groups[2];
	unsigned keepalive_idle, keepalive_interval, keepalive_count;
	unsigned syn_retries;
	unsigned v6_only;
	unsigned forwarding, v6_disabled; /* always 0 */
};

extern struct tunables tunables;
