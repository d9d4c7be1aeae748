/* The settings under /proc/sys/net, which a container's `sysctl` list may change too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TUNABLE_VALUES_MAX 3

/* Of a TCP buffer's three sizes, those that count here. */
#define TUNABLE_USUAL 1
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
	unsigned unsent_low_water, slow_start_after_idle;
	unsigned syn_cookies, syn_backlog;
	bool v6_disabled_for_all, v6_disabled_by_default;

	/* Engines set these as a matter of course. They are kept, and change nothing. */
	unsigned forwarding, time_wait_reuse;
};

extern struct tunables tunables;

/* Whether ip_local_reserved_ports keeps this port from sockets that do not ask for it. */
bool tunable_port_is_reserved(uint16_t port);
