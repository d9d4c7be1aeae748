#include <stdio.h>

#include "base/auto.h"
#include "picket/verb.h"
#include "policy/network.h"

static const struct verb_syntax syntax = {
	.usage = "port ID [[[ADDRESS:]HOST_PORT:]GUEST_PORT]",
	.about =
		"Publishes a TCP port of a running container, and prints ADDRESS:PORT on the host. The\n"
		"default is a free port of 127.0.0.1, or the one that it has there already. With only ID, it\n"
		"lists the ports that are published.\n\n"
		"  curl \"http://$(picket port job1 3000)/\"\n"
		"  picket port job1 0.0.0.0:8080:3000",
	.min_operands = 1,
	.max_operands = 2,
};

static int ports_print(const struct sandbox_host *host, const char *id, struct error *error)
{
	AUTO(free) struct publish *ports = NULL;
	char where[IP_TEXT_SIZE];
	size_t count = 0;
	int status = sandbox_ports(host, id, &ports, &count, error);

	for (size_t i = 0; i < count; i++)
		printf("%u/tcp -> %s\n", ports[i].guest_port,
		       ip_endpoint_format(&ports[i].host, where));
	return status;
}

static int port_publish(const struct sandbox_host *host, const char *id, const char *text,
			struct error *error)
{
	struct publish port = { .host.address = ipv4_loopback, .any_port = true };
	struct rule_problem problem;
	char where[IP_TEXT_SIZE];

	if (!ip_port_parse(text, strlen(text), &port.guest_port) &&
	    publish_parse(text, &port, &problem) < 0)
		return error_raise(
			error, ERROR_INVALID,
			"\"%s\" is not [[ADDRESS:]HOST_PORT:]GUEST_PORT, with ports from 1 to 65535 (for example, 3000 or 8080:3000)",
			text);

	int status = sandbox_publish(host, id, &port, error);
	if (status == 0)
		puts(ip_endpoint_format(&port.host, where));
	return status;
}

int verb_port(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse_for(globals, &syntax, NULL, argc, argv, error);

	if (first <= 0)
		return first;
	return first + 1 < argc ? port_publish(&globals->host, argv[first], argv[first + 1], error)
				: ports_print(&globals->host, argv[first], error);
}
