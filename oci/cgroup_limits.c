/* Writes resources into a cgroup's files, in the words of v1 or v2. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "oci/cgroup_parts.h"

#define NUMBER_SIZE sizeof("-9223372036854775808")

#define SHARES_MIN 2
#define SHARES_MAX 262144
#define WEIGHT_MAX 10000

/* A run of writes, of which the first to fail ends the rest. */
struct update {
	const struct cgroup *cgroup;
	bool v2;
	int status;
	struct error *error;
};

/* A file's controller is the first part of its name. */
static const char *folder_of(const struct update *update, const char *file)
{
	char controller[NAME_MAX];

	snprintf(controller, sizeof(controller), "%.*s", (int)strcspn(file, "."), file);
	return cgroup_folder(update->cgroup, controller, NULL);
}

static bool update_has(const struct update *update, const char *file)
{
	AUTO(free) char *text = cgroup_file_read(folder_of(update, file), file);

	return text != NULL;
}

static void put_text(struct update *update, const char *file, const char *text)
{
	if (update->status < 0 || !text)
		return;

	const char *folder = folder_of(update, file);

	update->status = folder ? cgroup_file_write(folder, file, text) : -ENOENT;
	if (update->status == -ENOENT)
		error_set(
			update->error, 0,
			"cannot enforce %s: no cgroup with that controller is open to this user; " CGROUP_FIX,
			file);
	else if (update->status < 0)
		error_set(update->error, 0, "cannot set %s to \"%s\": %s", file, text,
			  strerror(-update->status));
}

static const char *number_format(int64_t value, bool as_max, char text[NUMBER_SIZE])
{
	if (value < 0 && as_max)
		return "max";
	snprintf(text, NUMBER_SIZE, "%" PRId64, value);
	return text;
}

/* "No limit" holds already where the file is missing. */
static void put_number(struct update *update, const char *file, struct oci_number number)
{
	bool as_max = update->v2 || strcmp(file, "pids.max") == 0;
	char text[NUMBER_SIZE];

	if (number.set && (number.value > 0 || update_has(update, file)))
		put_text(update, file, number_format(number.value, as_max, text));
}

static void put_value(struct update *update, const char *file, int64_t value)
{
	put_number(update, file, (struct oci_number){ true, value });
}

static void memory_update_v1(struct update *update, const struct oci_resources *resources)
{
	struct oci_number swap = resources->memory_swap;
	const char *swap_file = "memory.memsw.limit_in_bytes";
	uint64_t present = UINT64_MAX;

	if (!swap.set && resources->memory_limit.value < 0)
		swap = resources->memory_limit;
	/* Without swap accounting there is no such file, which runc passes over too. */
	swap.set = swap.set && update_has(update, swap_file);
	if (swap.set)
		cgroup_read_number(update->cgroup, "memory", "memory.limit_in_bytes", NULL,
				   &present);

	/* The kernel wants limit <= swap after each write. */
	bool swap_first = (uint64_t)swap.value > present;

	if (swap_first)
		put_number(update, swap_file, swap);
	put_number(update, "memory.limit_in_bytes", resources->memory_limit);
	if (!swap_first)
		put_number(update, swap_file, swap);
	put_number(update, "memory.soft_limit_in_bytes", resources->memory_reservation);
	put_number(update, "memory.swappiness", resources->memory_swappiness);
	if (resources->disable_oom_killer)
		put_value(update, "memory.oom_control", 1);
}

static void memory_update_v2(struct update *update, const struct oci_resources *resources)
{
	struct oci_number swap = resources->memory_swap;

	if (swap.value > 0 && resources->memory_limit.value <= 0 && update->status == 0)
		update->status = error_set(update->error, -EINVAL,
					   "a swap limit needs a memory limit on cgroup v2");
	/* Here swap is counted alone. */
	if (swap.value > 0)
		swap.value -= resources->memory_limit.value;
	if (swap.set && update_has(update, "memory.swap.max"))
		put_number(update, "memory.swap.max", swap);
	put_number(update, "memory.max", resources->memory_limit);
	put_number(update, "memory.low", resources->memory_reservation);
}

static void cpu_update_v1(struct update *update, const struct oci_resources *resources)
{
	put_number(update, "cpu.shares", resources->cpu_shares);
	put_number(update, "cpu.cfs_period_us", resources->cpu_period);
	put_number(update, "cpu.cfs_quota_us", resources->cpu_quota);
	put_number(update, "cpu.cfs_burst_us", resources->cpu_burst);
	put_number(update, "cpu.rt_period_us", resources->realtime_period);
	put_number(update, "cpu.rt_runtime_us", resources->realtime_runtime);
}

uint64_t cgroup_cpu_weight(uint64_t shares)
{
	shares = MAX(SHARES_MIN, MIN(shares, SHARES_MAX));
	return 1 + (shares - SHARES_MIN) * (WEIGHT_MAX - 1) / (SHARES_MAX - SHARES_MIN);
}

/* cpu.max holds "QUOTA PERIOD"; a half that was not given stays as it is. */
static void cpu_max_update(struct update *update, const struct oci_resources *resources)
{
	AUTO(free) char *present = cgroup_file_read(folder_of(update, "cpu.max"), "cpu.max");
	char quota[NUMBER_SIZE], period[NUMBER_SIZE] = "", text[2 * NUMBER_SIZE];

	if (!present && resources->cpu_quota.value <= 0)
		return;
	if (resources->cpu_period.value > 0)
		number_format(resources->cpu_period.value, false, period);
	snprintf(text, sizeof(text), "%s %s",
		 resources->cpu_quota.set ? number_format(resources->cpu_quota.value, true, quota)
					  : strtok(present, " "),
		 period);
	put_text(update, "cpu.max", text);
}

static void cpu_update_v2(struct update *update, const struct oci_resources *resources)
{
	if (resources->cpu_shares.value > 0)
		put_value(update, "cpu.weight",
			  (int64_t)cgroup_cpu_weight(resources->cpu_shares.value));
	if (resources->cpu_quota.set || resources->cpu_period.set)
		cpu_max_update(update, resources);
	put_number(update, "cpu.max.burst", resources->cpu_burst);
	if (resources->realtime_runtime.value > 0 && update->status == 0)
		update->status = error_set(update->error, -EINVAL,
					   "cpu.realtimeRuntime is not supported on cgroup v2");
}

static void io_weight_update(struct update *update, struct oci_number weight)
{
	const char *preferred = update->v2 ? "io.bfq.weight" : "blkio.weight";
	const char *other = update->v2 ? "io.weight" : "blkio.bfq.weight";

	if (weight.set)
		put_number(update, update_has(update, preferred) ? preferred : other, weight);
}

static void line_update(struct update *update, const struct oci_cgroup_line *line)
{
	const char *file = update->v2 ? line->v2_file : line->v1_file;

	if (file)
		put_text(update, file, update->v2 ? line->v2_text : line->v1_text);
	else if (update->status == 0)
		update->status =
			error_set(update->error, -EINVAL, "%s needs cgroup v%d",
				  update->v2 ? line->v1_file : line->v2_file, update->v2 ? 1 : 2);
}

int cgroup_update(const struct cgroup *cgroup, const struct oci_resources *resources,
		  struct error *error)
{
	struct update update = { .cgroup = cgroup, .v2 = cgroup_host_is_v2(), .error = error };

	if (cgroup->unit && !cgroup->keeper)
		update.status = scope_update(cgroup, resources, error);
	if (update.v2) {
		memory_update_v2(&update, resources);
		cpu_update_v2(&update, resources);
	} else {
		memory_update_v1(&update, resources);
		cpu_update_v1(&update, resources);
	}
	put_number(&update, "cpu.idle", resources->cpu_idle);
	put_text(&update, "cpuset.cpus", resources->cpus);
	put_text(&update, "cpuset.mems", resources->mems);
	put_number(&update, "pids.max", resources->pids_limit);
	io_weight_update(&update, resources->io_weight);
	for (size_t i = 0; i < resources->line_count; i++)
		line_update(&update, &resources->lines[i]);
	return update.status;
}
