/* The sandbox's network stack, as the rest of the sentry sees it. There is one, shared by all the
 * containers of a pod. Loopback and AF_UNIX work without any set-up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/interface.h"

/* Call once, before any container starts. `bandwidth` is the packet link's, in bytes a second each
 * way, or 0 for no limit. Where there is no namespace to describe, `made_up` shows an eth0 with
 * default routes, so that programs which look before they connect find a way out. */
int netstack_start(bool made_up, uint64_t bandwidth);
bool netstack_has_started(void);

/* Adds an interface beside `lo`, or changes one. Unless `packet_fd` is -1, takes it over and runs
 * the packet link on it. */
int netstack_describe(const struct interface_config *config, int packet_fd);
void netstack_remove(uint32_t host_index);

/* Resets the packet link's connections, and closes its sockets. */
void netstack_stop_packet_link(void);

/* The address from which the guest would reach `destination`. 0 or -ENETUNREACH. */
int netstack_source_for(const struct ip_address *destination, struct ip_address *source);

/* How many bytes closed sockets have yet to send. When the last guest has gone, the sentry should
 * go on running its loop for them. */
uint64_t netstack_count_unsent(void);
