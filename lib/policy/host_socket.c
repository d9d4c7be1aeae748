#include "policy/host_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define EXAMPLE "write it like \"$SSH_AUTH_SOCK:/run/agent.sock\""

int host_socket_parse(const char *text, struct host_socket *out, struct error *error)
{
	const char *divider = NULL;

	/* The host's path may have colons of its own. */
	for (const char *next = text; (next = strstr(next, ":/")); next++)
		divider = next;
	if (strlen(text) >= PATH_MAX)
		return error_set(error, -ENAMETOOLONG, "the paths are over %d bytes", PATH_MAX - 1);
	if (divider == text)
		return error_set(error, -EINVAL, "\"%s\" has no host path; " EXAMPLE, text);
	if (!divider || text[strlen(text) - 1] == '/')
		return error_set(error, -EINVAL,
				 "\"%s\" does not end in a guest's absolute path; " EXAMPLE, text);
	snprintf(out->host, sizeof(out->host), "%.*s", (int)(divider - text), text);
	snprintf(out->guest, sizeof(out->guest), "%s", divider + 1);
	return 0;
}
