#include "policy/settings_paths.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/tilde.h"
#include "policy/host_socket.h"

/* Replaces the "~" at that place in the text. */
static int home_expand(char **text, size_t place, struct error *error)
{
	AUTO(free) char *path = NULL;
	char *whole;
	int status = tilde_expand(*text + place, &path, error);

	if (status < 0 || asprintf(&whole, "%.*s%s", (int)place, *text, path) < 0)
		return status ?: -ENOMEM;
	free(*text);
	*text = whole;
	return 0;
}

/* Makes a relative path absolute, from the folder of the file `beside` or the working one. */
static int path_anchor(char **path, const char *beside, struct error *error)
{
	if (!*path || **path == '/')
		return 0;
	if (**path == '~')
		return home_expand(path, 0, error);

	AUTO(free) char *base = realpath(beside ? beside : ".", NULL);
	char *whole;

	if (!base || asprintf(&whole, "%s/%s", beside ? dirname(base) : base, *path) < 0)
		return error_errno(error, "%s", *path);
	free(*path);
	*path = whole;
	return 0;
}

/* Links are followed now, once, and never again: a guest may be able to make one later. */
static int socket_anchor(char **text, const char *beside, struct error *error)
{
	struct host_socket socket;
	struct stat status;
	int result = path_anchor(text, beside, error) ?: host_socket_parse(*text, &socket, error);

	if (result < 0)
		return result;

	AUTO(free) char *resolved = realpath(socket.host, NULL);
	char *whole;

	if (!resolved || stat(resolved, &status) < 0)
		return error_errno(error, "socket: %s", socket.host);
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, -ENOTSOCK, "socket: %s is not a socket", socket.host);
	if (asprintf(&whole, "%s:%s", resolved, socket.guest) < 0)
		return -ENOMEM;
	free(*text);
	*text = whole;
	return 0;
}

int settings_anchor_paths(struct settings *settings, const char *beside, struct error *error)
{
	int status = path_anchor(&settings->audit, beside, error);

	for (size_t i = 0; i < settings->ca.count && status == 0; i++)
		status = path_anchor(&settings->ca.items[i], beside, error);
	if (status == 0 && settings->ask && strchr(settings->ask, '/'))
		status = path_anchor(&settings->ask, beside, error);
	for (size_t i = 0; i < settings->socket.count && status == 0; i++)
		status = socket_anchor(&settings->socket.items[i], beside, error);
	for (size_t i = 0; i < settings->secret.count && status == 0; i++) {
		char **secret = &settings->secret.items[i];
		size_t file = strcspn(*secret, "=") + 1;

		status = (*secret)[file] == '~' ? home_expand(secret, file, error) : 0;
	}
	return status < 0 ? status : path_anchor(&settings->audit_key, beside, error);
}

int settings_expand_policy_path(struct settings *settings, struct error *error)
{
	return settings->policy && settings->policy[0] == '~'
		       ? home_expand(&settings->policy, 0, error)
		       : 0;
}
