/* The settings under /proc/sys/net, which a container's `sysctl` list may change too. */
#pragma once

#define TUNABLE_VALUES_MAX 3

/* Of a TCP buffer's three sizes, the only one that counts here. */
#define TUNABLE_CEILING 2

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
	unsigned fin_timeout; /* in seconds */
	unsigned tcp_receive_buffer[TUNABLE_VALUES_MAX], tcp_send_buffer[TUNABLE_VALUES_MAX];
	unsigned v6_disabled; /* always 0 */

	/* Engines set these as a matter of course. They are kept, and change nothing. */
	unsigned forwarding, syn_cookies, syn_backlog, time_wait_reuse;
};

extern struct tunables tunables;
