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
#include "oci/helper.h"
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#define BUS_TIMEOUT_SECONDS 30
#define ARRIVAL_PAUSE_US 500

/* A method's arguments, as busctl wants them: one word to a line. */
struct properties {
	struct buffer words;
	unsigned count;
};

static int busctl_enter(const void *context, struct error *error)
{
	const struct strv *words = context;

	execvp(words->items[0], words->items);
	return error_errno(error, "%s", words->items[0]);
}

static int manager_call(const struct buffer *call, struct error *error)
{
	struct strv words = { 0 };
	struct helper helper = { .timeout = BUS_TIMEOUT_SECONDS,
				 .enter = busctl_enter,
				 .context = &words };
	AUTO(buffer_fini) struct buffer line = { 0 };

	buffer_printf(
		&line,
		"busctl\n%s\ncall\n--\norg.freedesktop.systemd1\n/org/freedesktop/systemd1\norg.freedesktop.systemd1.Manager\n",
		hostfile_is_host_root() ? "--system" : "--user");
	buffer_add(&line, call->data, call->size);

	int status =
		call->failed || line.failed ? -ENOMEM : strv_add_split(&words, line.data, '\n');

	if (status == 0)
		status = helper_run(&helper, error);
	strv_fini(&words);
	return status < 0 ? error_wrap(error, status, "systemd") : 0;
}

static void property_add(struct properties *properties, const char *name, uint64_t value)
{
	buffer_printf(&properties->words, "%s\nt\n%" PRIu64 "\n", name, value);
	properties->count++;
}

static void limits_add(struct properties *properties, const struct oci_resources *resources)
{
	bool v2 = cgroup_host_is_v2();
	int64_t quota = resources->cpu_quota.value, shares = resources->cpu_shares.value;
	int64_t period = resources->cpu_period.value > 0 ? resources->cpu_period.value
							 : OCI_CPU_PERIOD_DEFAULT;

	if (resources->memory_limit.set)
		property_add(properties, v2 ? "MemoryMax" : "MemoryLimit",
			     resources->memory_limit.value);
	if (v2 && resources->memory_swap.value > 0 && resources->memory_limit.value > 0)
		property_add(properties, "MemorySwapMax",
			     resources->memory_swap.value - resources->memory_limit.value);
	if (resources->pids_limit.set)
		property_add(properties, "TasksMax", resources->pids_limit.value);
	if (shares > 0)
		property_add(properties, v2 ? "CPUWeight" : "CPUShares",
			     v2 ? cgroup_cpu_weight(shares) : (uint64_t)shares);
	if (resources->cpu_quota.set)
		property_add(properties, "CPUQuotaPerSecUSec",
			     quota < 0 ? UINT64_MAX : (uint64_t)quota * US_PER_SECOND / period);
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
	limits_add(&properties, request->resources);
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

int scope_update(const struct cgroup *cgroup, const struct oci_resources *resources,
		 struct error *error)
{
	AUTO(buffer_fini) struct buffer call = { 0 };
	struct properties properties = { 0 };

	limits_add(&properties, resources);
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
