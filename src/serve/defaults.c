#include "serve/defaults.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "picket/report.h"
#include "policy/network.h"

#include <sys/stat.h>

#define DEFAULT_MEMORY (2 * GIB)
#define DEFAULT_DISK (10 * GIB)
#define DEFAULT_AUDIT_MAX GIB
#define DEFAULT_TIMEOUT (NS_PER_SECOND * 24 * 60 * 60)

static int settings_check(const struct settings *settings, struct error *error)
{
	struct rule_problem problem;
	struct secret secret;
	struct stat status;

	if (settings->publish.count)
		return error_raise(
			error, ERROR_INVALID,
			"--publish is for one sandbox; a server's are reached as PORT-ID.DOMAIN");
	if (settings->overlay != OVERLAY_DISK && settings->overlay != OVERLAY_AUTO)
		return error_raise(error, ERROR_INVALID, "--overlay: a server keeps files on disk");
	for (size_t i = 0; i < settings->secret.count; i++)
		if (secret_parse(settings->secret.items[i], &secret, &problem) == 0 &&
		    !(secret_variable(secret.path) && getenv(secret_variable(secret.path))) &&
		    (stat(secret.path, &status) < 0 || !S_ISREG(status.st_mode)))
			return error_raise(
				error, ERROR_INVALID,
				"--secret %s: %s must be a file or a variable that is set, which each sandbox reads",
				secret.name, secret.path);
	return 0;
}

/* Only to make one tells whether this user can. */
static bool cgroups_work(void)
{
	struct oci_resources resources = { .memory_limit = { true, DEFAULT_MEMORY },
					   .pids_limit = { true, SERVER_PIDS_DEFAULT } };
	struct cgroup_request request = { .id = "serve", .resources = &resources, .unique = true };
	struct cgroup cgroup = { 0 };
	struct error ignored = { 0 };
	bool work = cgroup_plan(&cgroup, &request, &ignored) == 0 &&
		    cgroup_create(&cgroup, &request, &ignored) == 0;

	cgroup_destroy(&cgroup, &ignored);
	cgroup_fini(&cgroup);
	return work;
}

static void limits_settle(struct server *server)
{
	struct settings *settings = &server->settings;

	server->has_cgroups = cgroups_work();
	if (server->has_cgroups) {
		settings->memory = settings->memory ?: MIN(DEFAULT_MEMORY, memory_default());
		settings->pids = settings->pids ?: SERVER_PIDS_DEFAULT;
	} else if (!settings->memory) {
		report(REPORT_WARNING,
		       "this user can make no cgroup, so nothing limits a sandbox's memory; see picket doctor");
	}
	settings->disk = settings->disk ?: DEFAULT_DISK;
	settings->timeout =
		MIN(settings->timeout ?: DEFAULT_TIMEOUT, (uint64_t)INT32_MAX * NS_PER_SECOND);
	settings->overlay = OVERLAY_DISK;
}

static int audit_settle(struct server *server, struct error *error)
{
	struct settings *settings = &server->settings;
	struct stat status;

	if (!settings->audit && !(settings->audit = server_path(server, "audit")))
		return -ENOMEM;

	int result = hostfile_make_folders(settings->audit, S_IRWXU);

	if (result == 0 && (stat(settings->audit, &status) < 0 || !S_ISDIR(status.st_mode)))
		result = -ENOTDIR;
	if (!settings->audit_rotate)
		settings->audit_max = settings->audit_max ?: DEFAULT_AUDIT_MAX;
	return result < 0
		       ? error_wrap(error, result, "--audit %s, the folder for each sandbox's log",
				    settings->audit)
		       : 0;
}

/* A root, such as the default one with the host's /etc, may hold any of these. */
static int masks_add(struct server *server, struct error *error)
{
	const char *paths[] = { server->folder, server->settings.audit, server->options.key_file,
				server->options.certificate_key };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		AUTO(free) char *resolved = paths[i] ? realpath(paths[i], NULL) : NULL;

		/* A pipe has no path, and needs no mask. */
		if (resolved && strv_add(&server->settings.masks, resolved) < 0)
			return error_wrap(error, -ENOMEM, "%s", resolved);
	}
	return 0;
}

int defaults_impose(struct server *server, struct error *error)
{
	int result = settings_check(&server->settings, error);

	if (result == 0)
		limits_settle(server);
	return result ?: audit_settle(server, error) ?: masks_add(server, error);
}
