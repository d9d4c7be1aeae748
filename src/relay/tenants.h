/* What else depends on the host's stack in a container's network namespace. The packet link would
 * pass by the one and cut off the other.
 *
 * Both work on the calling thread's namespace, and return 1, 0 or a negative errno. */
#pragma once

/* Whether it has NAT or filter rules that could apply to traffic with the outside. */
int namespace_has_rules(void);

/* Whether it holds a process that is not Picket's, or a server that the outside can reach. */
int namespace_has_tenants(void);
