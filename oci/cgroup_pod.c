#include "oci/cgroup_pod.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/auto.h"
#include "oci/cgroup_parts.h"

/* The sentry's threads, its zygote, and processes on their way to a container. */
#define SENTRY_PIDS 16
#define PIDS_MAX (4 << 20) /* the most that pids.max takes */

/* The name is random, since the first container's id may be used again while the pod lives, and
 * since cAdvisor would take a cgroup with that id in its name for the container. */
int cgroup_plan_sentry(struct cgroup *cgroup, const struct cgroup *first, struct error *error)
{
	char name[NAME_MAX], entry[PATH_MAX];
	uint64_t number;
	int status = 0;

	if (getrandom(&number, sizeof(number), 0) < 0)
		return error_errno(error, "getrandom");
	snprintf(name, sizeof(name), "picket-sentry-%016" PRIx64 "%s", number,
		 first->unit ? ".scope" : "");
	for (size_t i = 0; i < first->folders.count && status == 0; i++) {
		const char *model = first->folders.items[i];
		const char *end = model + strlen(model);

		while (end[-1] == '/')
			end--;
		end = memrchr(model, '/', end - model);
		snprintf(entry, sizeof(entry), "%.*s/%s", (int)(end - model), model, name);
		status = strv_add(&cgroup->folders, entry);
	}
	if (status == 0 && first->unit && !(cgroup->unit = strdup(name)))
		status = -ENOMEM;
	return status < 0 ? error_set(error, status, "out of memory") : 0;
}

bool cgroup_exists(const struct cgroup *cgroup)
{
	for (size_t i = 0; i < cgroup->folders.count; i++)
		if (access(strchr(cgroup->folders.items[i], '=') + 1, F_OK) == 0)
			return true;
	return false;
}

static void limit_add(uint64_t *sum, uint64_t limit)
{
	*sum = limit > UINT64_MAX - *sum ? UINT64_MAX : *sum + limit;
}

/* Not the sum: on v1, the kernel refuses a quota above that of the pod's cgroup. */
static void quota_add(struct cgroup_total *total, const struct cgroup *cgroup)
{
	uint64_t quota = cgroup_cpu_quota(cgroup), period = cgroup_cpu_period(cgroup);

	if (!total->period || quota == UINT64_MAX ||
	    (total->quota != UINT64_MAX &&
	     (double)quota / (double)period > (double)total->quota / (double)total->period)) {
		total->quota = quota;
		total->period = period;
	}
}

void cgroup_total_add(struct cgroup_total *total, const struct cgroup *cgroup, uint64_t memory)
{
	AUTO(free) char *cpus = cgroup_read(cgroup, "cpuset", "cpuset.cpus");
	uint64_t weight = 0, pids = UINT64_MAX;

	cgroup_read_number(cgroup, "cpu", cgroup_host_is_v2() ? "cpu.weight" : "cpu.shares", NULL,
			   &weight);
	cgroup_read_number(cgroup, "pids", "pids.max", NULL, &pids);
	total->weight += weight;
	limit_add(&total->memory, memory ?: UINT64_MAX);
	limit_add(&total->pids, pids);
	quota_add(total, cgroup);
	if (cpus && *cpus != '\n')
		buffer_printf(&total->cpus, "%s%.*s", total->cpus.size ? "," : "",
			      (int)strcspn(cpus, "\n"), cpus);
	else
		total->any_cpu = true;
}

static struct oci_number limit_of(uint64_t limit)
{
	return (struct oci_number){ true, limit > INT64_MAX ? -1 : (int64_t)limit };
}

int cgroup_total_apply(const struct cgroup_total *total, const struct cgroup *sentry,
		       struct error *error)
{
	AUTO(free) char *cpus = cgroup_read(sentry, "cpuset", "cpuset.cpus");
	bool v2 = cgroup_host_is_v2();
	char weight[sizeof("18446744073709551615")], every_cpu[] = "\n";
	struct oci_cgroup_line line = { "cpu.shares", weight, "cpu.weight", weight };
	struct oci_resources resources = {
		.memory_limit = limit_of(total->memory),
		.pids_limit = limit_of(total->pids),
		.cpu_quota = limit_of(total->quota),
		.lines = &line,
		.line_count = total->weight > 0,
	};

	if (total->cpus.failed)
		return error_set(error, -ENOMEM, "out of memory");
	snprintf(weight, sizeof(weight), "%" PRIu64,
		 MIN(total->weight, v2 ? CGROUP_WEIGHT_MAX : CGROUP_SHARES_MAX));
	if (resources.pids_limit.value > 0)
		resources.pids_limit.value =
			MIN(resources.pids_limit.value + SENTRY_PIDS, PIDS_MAX);
	if (resources.cpu_quota.value > 0)
		resources.cpu_period = limit_of(total->period);
	if (!total->any_cpu)
		resources.cpus = total->cpus.data;
	else if (v2 && cpus && *cpus != '\n')
		resources.cpus = every_cpu;
	return cgroup_update(sentry, &resources, error);
}

void cgroup_total_fini(struct cgroup_total *total)
{
	buffer_fini(&total->cpus);
}
