/* Writes resources into a cgroup's files, in the words of v1 or v2. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "oci/cgroup_parts.h"

#define NUMBER_SIZE sizeof("-9223372036854775808")

#define SHARES_MIN 2

/* A run of writes, of which the first to fail ends the rest. */
struct update {
	const struct cgroup *cgroup;
	bool v2;
	struct strv written; /* the files */
	int status;
	struct error *error;
};

const char *cgroup_folder_of(const struct cgroup *cgroup, const char *file)
{
	char controller[NAME_MAX];

	snprintf(controller, sizeof(controller), "%.*s", (int)strcspn(file, "."), file);
	return cgroup_folder(cgroup, controller, NULL);
}

static bool update_has(const struct update *update, const char *file)
{
	AUTO(free) char *text = cgroup_file_read(cgroup_folder_of(update->cgroup, file), file);

	return text != NULL;
}

static void put_text(struct update *update, const char *file, const char *text)
{
	if (update->status < 0 || !text)
		return;

	const char *folder = cgroup_folder_of(update->cgroup, file);

	update->status = folder ? cgroup_file_write(folder, file, text) : -ENOENT;
	if (update->status == -ENOENT)
		error_set(
			update->error, 0,
			"cannot enforce %s: no cgroup with that controller is open to this user; " CGROUP_FIX,
			file);
	else if (update->status < 0)
		error_set(update->error, 0, "cannot set %s to \"%s\": %s", file, text,
			  strerror(-update->status));
	else
		update->status = strv_add(&update->written, file);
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

/* Where v1 refuses a limit that it cannot reclaim down to, v2 kills. */
static void memory_check_v2(struct update *update, struct oci_number limit)
{
	uint64_t used = 0;

	cgroup_read_number(update->cgroup, "memory", "memory.current", NULL, &used);
	if (limit.value > 0 && (uint64_t)limit.value <= used)
		update->status = error_set(update->error, -EBUSY,
					   "rejecting memory limit %" PRId64 " <= usage %" PRIu64,
					   limit.value, used);
}

static void memory_update_v2(struct update *update, const struct oci_resources *resources)
{
	struct oci_number swap = resources->memory_swap;

	if (resources->check_before_update)
		memory_check_v2(update, resources->memory_limit);
	if (!swap.set && resources->memory_limit.value < 0)
		swap = resources->memory_limit;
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

/* Between the logarithms of the two, this is the parabola through their least values (2 and 1),
 * their defaults (1,024 and 100) and their greatest (262,144 and 10,000). */
uint64_t cgroup_cpu_weight(uint64_t shares)
{
	if (shares <= SHARES_MIN)
		return 1;
	if (shares >= CGROUP_SHARES_MAX)
		return CGROUP_WEIGHT_MAX;

	double bits = log2((double)shares);

	return (uint64_t)ceil(pow(DECIMAL, (bits - 1) * (bits + 126) / 612));
}

/* cpu.max holds "QUOTA PERIOD"; a half that was not given stays as it is. */
static void cpu_max_update(struct update *update, const struct oci_resources *resources)
{
	AUTO(free)
	char *present = cgroup_file_read(cgroup_folder_of(update->cgroup, "cpu.max"), "cpu.max");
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

	/* After a failure too, systemd must hear of the part that was done. */
	struct error later = { 0 };
	int told = cgroup->unit ? scope_update(cgroup, &update.written,
					       update.status < 0 ? &later : error)
				: 0;

	strv_fini(&update.written);
	return update.status ?: told;
}
