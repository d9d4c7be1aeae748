/* What /proc/net and the diagnostic netlink say of a socket. */
#pragma once

#include <stdbool.h>

struct socket;
struct socket_summary;

/* Describes a socket as lists of sockets do: a listener's queues are its backlog. Returns false
 * for an IP socket that is in no list yet, having no port. */
bool report_socket(struct socket *socket, struct socket_summary *summary);
