#include "picket/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "protocol/spec.h"

static const char *unless_empty(const char *text)
{
	return text && *text ? text : NULL;
}

int launch_io(struct launch *launch, struct sandbox_io *io, struct error *error)
{
	for (uint64_t i = 0; i < launch->preserve_fds; i++) {
		/* Whatever we have opened ourselves is close-on-exec. */
		if (fcntl((int)(STDIO_COUNT + i), F_GETFD) != 0)
			return error_set(error, -EBADF,
					 "--preserve-fds: descriptor %" PRIu64 " is not open",
					 STDIO_COUNT + i);
	}

	size_t count = STDIO_COUNT + launch->preserve_fds;

	launch->fds = calloc(count, sizeof(*launch->fds));
	if (!launch->fds)
		return -ENOMEM;
	for (size_t fd = 0; fd < count; fd++)
		launch->fds[fd] = (int)fd;
	*io = (struct sandbox_io){
		.fds = launch->fds,
		.fd_count = count,
		.console_socket = unless_empty(launch->console_socket),
		.pidfd_socket = unless_empty(launch->pidfd_socket),
		.foreground = !launch->detach,
	};
	return 0;
}

/* Sockets from systemd come first among the extra descriptors, and go to the container. */
static int activation_pass(struct launch *launch)
{
	const char *owner = getenv("LISTEN_PID"), *text = getenv("LISTEN_FDS");
	const char *names = getenv("LISTEN_FDNAMES");
	struct strv *env = &launch->config.process.env;
	struct error ignored;
	uint64_t pid, count;

	if (!owner || !text || count_parse(owner, &pid, &ignored) < 0 ||
	    pid != (uint64_t)getpid() || count_parse(text, &count, &ignored) < 0 || count > INT_MAX)
		return 0;
	launch->preserve_fds += count;
	if (names && strv_assign(env, "LISTEN_FDNAMES", names) < 0)
		return -ENOMEM;
	return strv_assign(env, "LISTEN_FDS", text) < 0 ? -ENOMEM
							: strv_assign(env, "LISTEN_PID", "1");
}

int launch_prepare(struct launch *launch, struct globals *globals, const char *id,
		   struct error *error)
{
	const char *bundle = unless_empty(launch->bundle) ?: ".";
	int status = oci_config_load(&launch->config, bundle, error);

	launch->request = (struct create_request){
		.id = id,
		.config = &launch->config,
		.settings = &globals->settings,
		.pid_file = launch->pid_file,
		.systemd_cgroup = globals->systemd_cgroup,
	};
	if (status == 0)
		status = activation_pass(launch);
	return status < 0 ? status : launch_io(launch, &launch->request.io, error);
}

void launch_fini(struct launch *launch)
{
	free(launch->bundle);
	free(launch->console_socket);
	free(launch->pidfd_socket);
	free(launch->pid_file);
	free(launch->fds);
	oci_config_fini(&launch->config);
}
