#include "policy/network.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

bool nameserver_parse(const char *text, struct nameserver *out)
{
	struct nameserver parsed = { 0 };
	const char *percent = strchrnul(text, '%');
	size_t zone = strcspn(percent, "]"); /* with its percent sign */
	char plain[IP_TEXT_SIZE];

	if (zone == 1 || zone > sizeof(parsed.zone) || strlen(text) - zone >= sizeof(plain))
		return false;
	snprintf(plain, sizeof(plain), "%.*s%s", (int)(percent - text), text, percent + zone);
	if (!ip_endpoint_parse(plain, strlen(plain), DNS_PORT, &parsed.endpoint) ||
	    (zone && ip_is_v4(&parsed.endpoint.address)))
		return false;
	if (zone)
		memcpy(parsed.zone, percent + 1, zone - 1);
	*out = parsed;
	return true;
}

/* [ADDRESS:]PORT */
static bool publish_parse_host(const char *text, size_t length, struct publish *publish)
{
	const char *colon = memrchr(text, ':', length);
	size_t address = colon ? (size_t)(colon - text) : 0;
	size_t port = colon ? address + 1 : 0;

	if (colon && ((text[0] != '[' && memchr(text, ':', address)) ||
		      !ip_address_parse(text, address, &publish->host.address)))
		return false;
	publish->any_port = length - port == 1 && text[port] == '0';
	return publish->any_port || ip_port_parse(text + port, length - port, &publish->host.port);
}

int publish_parse(const char *text, struct publish *out, struct rule_problem *problem)
{
	struct publish parsed = { .host.address = IPV4_ADDRESS(127, 0, 0, 1) };
	const char *colon = strrchr(text, ':');

	if (colon && ip_port_parse(colon + 1, strlen(colon + 1), &parsed.guest_port) &&
	    publish_parse_host(text, (size_t)(colon - text), &parsed)) {
		*out = parsed;
		return 0;
	}
	snprintf(
		problem->text, RULE_PROBLEM_SIZE,
		"\"%.200s\" is not [ADDRESS:]PORT:PORT, with ports from 1 to 65535 (for example, 8080:80, or 0:80 for any free port)",
		text);
	return -EINVAL;
}

/* The text is not quoted: a user who mistook the form may have put the secret itself in it. */
static int secret_refuse(struct rule_problem *problem, const char *cause)
{
	snprintf(problem->text, RULE_PROBLEM_SIZE,
		 "%s in NAME=FILE@HOST[:PORT] (for example, TOKEN=token.txt@api.example.org)",
		 cause);
	return -EINVAL;
}

int secret_parse(const char *text, struct secret *out, struct rule_problem *problem)
{
	struct secret parsed = { .port = PORT_HTTPS };
	size_t name = strncmp(text, SECRET_OF_HEADERS, strlen(SECRET_OF_HEADERS)) == 0
			      ? strlen(SECRET_OF_HEADERS)
			      : strspn(text, NAME_BYTES);
	const char *at = strrchr(text, '@');

	if (!name || name >= SECRET_NAME_SIZE || text[name] != '=' ||
	    (*text >= '0' && *text <= '9'))
		return secret_refuse(problem, "NAME must be an environment variable's name");
	if (!at)
		return secret_refuse(problem, "@HOST is missing");

	const char *path = text + name + 1;
	if (at == path || at - path >= PATH_MAX)
		return secret_refuse(problem, "FILE must be a path");

	const char *variable = secret_variable(path);
	if (variable && (variable == at || variable + strspn(variable, NAME_BYTES) != at))
		return secret_refuse(problem,
				     "a variable's name must follow \"" SECRET_FROM_VARIABLE "\"");

	const char *colon = strchrnul(at, ':');
	size_t stars = strncmp(at + 1, "*.", 2) == 0 ? 2 : 0;
	char host[HOSTNAME_SIZE];
	if (!hostname_parse(at + 1 + stars, (size_t)(colon - at - 1) - stars, host, NULL))
		return secret_refuse(problem, "HOST must be a name, *.name or an IPv4 address");
	stpcpy(mempcpy(parsed.host, at + 1, stars), host);
	if (*colon && !ip_port_parse(colon + 1, strlen(colon + 1), &parsed.port))
		return secret_refuse(problem, "PORT must be a number from 1 to 65535");

	memcpy(parsed.name, text, name);
	memcpy(parsed.path, path, (size_t)(at - path));
	*out = parsed;
	return 0;
}

bool secret_same_use(const struct secret *one, const struct secret *other)
{
	return one->port == other->port && strcmp(one->name, other->name) == 0 &&
	       strcmp(one->host, other->host) == 0;
}

const char *secret_variable(const char *file)
{
	const size_t length = strlen(SECRET_FROM_VARIABLE);

	return strncmp(file, SECRET_FROM_VARIABLE, length) == 0 ? file + length : NULL;
}

size_t secret_fit(const struct secret *secret, const char *host, uint16_t port)
{
	struct ip_address address;

	if (secret->port != port)
		return 0;
	if (secret->host[0] != '*')
		return strcmp(secret->host, host) == 0 ? HOSTNAME_SIZE : 0;
	return hostname_is_below(host, secret->host + 2) && ip_parse(host, &address) < 0
		       ? strlen(secret->host)
		       : 0;
}
