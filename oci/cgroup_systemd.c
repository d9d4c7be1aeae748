/*
 * The systemd driver: the container's cgroup is a transient scope.
 *
 * Requests go through busctl, which every systemd host has; a D-Bus library would cost each
 * start-up on every other host. A scope must be made around a process, and ends when it is
 * empty, so a keeper sits in it until the container's first process has arrived.
 */
#include "base/auto.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "oci/cgroup_parts.h"
#include "oci/cgroup_properties.h"
#include "oci/helper.h"
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#define BUS_TIMEOUT_SECONDS 30
#define ARRIVAL_PAUSE_US 500
#define LINGERING_USERS "/var/lib/systemd/linger"
#define SYSTEMD_IS_RUNNING "/run/systemd/system"

static int manager_call(const struct buffer *call, struct error *error)
{
	struct strv words = { 0 };
	AUTO(buffer_fini) struct buffer line = { 0 };

	buffer_printf(
		&line,
		"busctl\n%s\ncall\n--\norg.freedesktop.systemd1\n/org/freedesktop/systemd1\norg.freedesktop.systemd1.Manager\n",
		hostfile_is_host_root() ? "--system" : "--user");
	buffer_add(&line, call->data, call->size);

	int status =
		call->failed || line.failed ? -ENOMEM : strv_add_split(&words, line.data, '\n');

	if (status == 0)
		status =
			helper_run_program(&(struct helper){ .timeout = BUS_TIMEOUT_SECONDS },
					   &(struct subprocess_command){ .path = words.items[0],
									 .arguments = words.items },
					   error);
	strv_fini(&words);
	return status < 0 ? error_wrap(error, status, "systemd") : 0;
}

/* systemd sets memory.oom.group from OOMPolicy, which it takes only when a unit starts. */
static void oom_policy_add(struct properties *properties, const struct oci_resources *resources)
{
	for (size_t i = 0; i < resources->line_count; i++) {
		const struct oci_cgroup_line *line = &resources->lines[i];

		if (line->v2_file && strcmp(line->v2_file, "memory.oom.group") == 0 &&
		    strtol(line->v2_text, NULL, DECIMAL) == 1) {
			buffer_add_text(&properties->words, "OOMPolicy\ns\nkill\n");
			properties->count++;
		}
	}
}

/* Splits SLICE:PREFIX:NAME, and gives the length of the slice. */
static int path_split(const struct cgroup_request *request, const char **name, struct error *error)
{
	const char *path = request->path;

	*name = strchr(path, ':');
	if (!*name || !strchr(*name + 1, ':') || strrchr(path, ':') != strchr(*name + 1, ':') ||
	    strpbrk(path, "/\n "))
		return error_set(
			error, -EINVAL,
			"linux.cgroupsPath: expected \"slice:prefix:name\" with --systemd-cgroup, not \"%s\"",
			path);
	return (int)((*name)++ - path);
}

int scope_plan(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error)
{
	const char *name = request->id;
	int status = request->path ? path_split(request, &name, error) : 0;

	if (status < 0)
		return status;
	if (asprintf(&cgroup->unit, "%s%s.scope", request->path ? "" : "picket-", name) < 0) {
		cgroup->unit = NULL;
		return error_set(error, -ENOMEM, "out of memory");
	}
	if (request->path)
		*strchr(cgroup->unit, ':') = '-';
	return 0;
}

static pid_t keeper_start(void)
{
	pid_t parent = getpid();
	pid_t pid = fork();

	if (pid != 0)
		return pid;
	close_range(0, UINT_MAX, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent)
		pause();
	_exit(EXIT_SUCCESS);
}

/* systemd answers before it acts. The keeper's cgroup tells when it has, and where. */
static int keeper_await(const struct cgroup *cgroup, char path[PATH_MAX], struct error *error)
{
	int64_t deadline = clock_now() + BUS_TIMEOUT_SECONDS * NS_PER_SECOND;
	char folder[sizeof("/proc/-2147483648")];

	snprintf(folder, sizeof(folder), "/proc/%d", cgroup->keeper);
	for (; clock_now() < deadline; usleep(ARRIVAL_PAUSE_US)) {
		AUTO(free) char *text = cgroup_file_read(folder, "cgroup");

		for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
			const char *last = strrchr(line, '/');

			if (last && strcmp(last + 1, cgroup->unit) == 0) {
				snprintf(path, PATH_MAX, "%s", strchr(line, '/'));
				return 0;
			}
		}
	}
	return error_set(error, -ETIMEDOUT, "systemd did not start %s", cgroup->unit);
}

int scope_start(struct cgroup *cgroup, const struct cgroup_request *request, char path[PATH_MAX],
		struct error *error)
{
	const char *slice = request->path && request->path[0] != ':' ? request->path
			    : hostfile_is_host_root()		     ? "system.slice"
								     : "user.slice";
	AUTO(buffer_fini) struct buffer call = { 0 };
	struct properties properties = { .count = 4 };

	cgroup->keeper = keeper_start();
	if (cgroup->keeper < 0)
		return error_errno(error, "cannot start a process");
	buffer_printf(
		&properties.words,
		"Slice\ns\n%.*s\nDelegate\nb\ntrue\nCollectMode\ns\ninactive-or-failed\nPIDs\nau\n1\n%d\n",
		(int)strcspn(slice, ":"), slice, cgroup->keeper);
	oom_policy_add(&properties, request->resources);
	buffer_printf(&call, "StartTransientUnit\nssa(sv)a(sa(sv))\n%s\nfail\n%u\n%s0",
		      cgroup->unit, properties.count,
		      properties.words.failed ? "" : properties.words.data);
	buffer_fini(&properties.words);

	int status = manager_call(&call, error);

	/* A scope of that name may be someone else's, and is not ours to stop. */
	if (status < 0)
		free(TAKE(cgroup->unit));
	return status < 0 ? status : keeper_await(cgroup, path, error);
}

/* A user's systemd ends with their last login, unless they linger. A login's own scope lasts as
 * long as it has processes, where logind allows that, and keeps the user's systemd alive too. */
static bool login_is_safer(void)
{
	AUTO(free) char *own = cgroup_file_read("/proc/self", "cgroup");
	char mark[PATH_MAX];

	if (hostfile_is_host_root() || !own || !strstr(own, ".slice/session-"))
		return false;

	const struct passwd *user = getpwuid(getuid());

	snprintf(mark, sizeof(mark), LINGERING_USERS "/%s", user ? user->pw_name : "");
	return !user || access(mark, F_OK) < 0;
}

int cgroup_leave_unit(struct error *error)
{
	AUTO(buffer_fini) struct buffer call = { 0 };
	char unit[NAME_MAX], path[PATH_MAX];

	if (access(SYSTEMD_IS_RUNNING, F_OK) < 0 || login_is_safer())
		return 0;
	snprintf(unit, sizeof(unit), "picket-warden-%d-%lld.scope", getpid(),
		 (long long)clock_now());
	buffer_printf(&call,
		      "StartTransientUnit\nssa(sv)a(sa(sv))\n%s\nfail\n2\n"
		      "CollectMode\ns\ninactive-or-failed\nPIDs\nau\n1\n%d\n0",
		      unit, getpid());
	return manager_call(&call, error)
		       ?: keeper_await(&(struct cgroup){ .unit = unit, .keeper = getpid() }, path,
				       error);
}

int scope_update(const struct cgroup *cgroup, const struct strv *files, struct error *error)
{
	AUTO(buffer_fini) struct buffer call = { 0 };
	struct properties properties = { 0 };

	properties_describe(&properties, cgroup, files);
	if (!properties.count)
		return 0;
	buffer_printf(&call, "SetUnitProperties\nsba(sv)\n%s\ntrue\n%u\n%s", cgroup->unit,
		      properties.count, properties.words.data ? properties.words.data : "");
	buffer_fini(&properties.words);
	return manager_call(&call, error);
}

void scope_stop(const struct cgroup *cgroup)
{
	AUTO(buffer_fini) struct buffer call = { 0 };
	struct error already_gone = { 0 };

	buffer_printf(&call, "StopUnit\nss\n%s\nreplace", cgroup->unit);
	manager_call(&call, &already_gone);
}
