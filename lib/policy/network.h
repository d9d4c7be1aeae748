/*
 * The network settings that are not rules: --dns, --publish and --secret. The parsers of the last
 * two return 0, or -EINVAL and a problem.
 */
#pragma once

#include <limits.h>

#include "policy/rule.h"

enum {
	DNS_PORT = 53,
	SECRET_NAME_SIZE = 128,
	NAMESERVER_ZONE_SIZE = 16,
};

struct nameserver {
	struct ip_endpoint endpoint;
	char zone[NAMESERVER_ZONE_SIZE]; /* the interface of a link-local address, or "" */
};

struct publish {
	struct ip_endpoint host;
	uint16_t guest_port;
	bool any_port; /* the host's port was given as 0, for Picket to choose */
};

/* The name of a secret that has no variable. Its file holds lines of NAME: VALUE, or none, and the
 * broker sets those headers in each request to the host. */
#define SECRET_OF_HEADERS "headers:"

/* In place of FILE, this and a name stand for a variable of the caller's environment. */
#define SECRET_FROM_VARIABLE "env:"

/* Where a secret is and where it may go. It never holds the secret itself. */
struct secret {
	char name[SECRET_NAME_SIZE];
	char path[PATH_MAX];
	char host[HOSTNAME_SIZE]; /* may start with "*." */
	uint16_t port;
};

/* ADDRESS[:PORT], where an IPv6 address may end in %INTERFACE. */
bool nameserver_parse(const char *text, struct nameserver *out);

/* [ADDRESS:]PORT:PORT, where the first port may be 0. */
int publish_parse(const char *text, struct publish *out, struct rule_problem *problem);

/* NAME=FILE@HOST[:PORT] */
int secret_parse(const char *text, struct secret *out, struct rule_problem *problem);

/* Whether they have the same name, host and port, so that one replaces the other. */
bool secret_same_use(const struct secret *one, const struct secret *other);

/* The name of the variable, if a secret's FILE stands for one. Otherwise NULL. */
const char *secret_variable(const char *file);

/* 0 if the secret may not go to this host and port. Otherwise the higher, the closer its own host
 * is. */
size_t secret_fit(const struct secret *secret, const char *host, uint16_t port);
