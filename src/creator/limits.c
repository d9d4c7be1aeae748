#include "creator/limits.h"

static bool lower(struct oci_number *limit, uint64_t value)
{
	if (!value || value == LIMIT_LIFTED ||
	    (limit->value > 0 && (uint64_t)limit->value <= value))
		return false;
	*limit = (struct oci_number){ true, (int64_t)value };
	return true;
}

/* Memory and swap together, so that swap is no way round the limit. */
static void lower_memory(struct oci_resources *resources, uint64_t bytes)
{
	if (lower(&resources->memory_limit, bytes))
		resources->memory_swap = resources->memory_limit;
}

static void lower_cpus(struct oci_resources *resources, uint64_t cpus)
{
	int64_t period = resources->cpu_period.value > 0 ? resources->cpu_period.value
							 : OCI_CPU_PERIOD_DEFAULT;

	if (cpus != LIMIT_LIFTED && lower(&resources->cpu_quota, cpus * period / CPUS_SCALE))
		resources->cpu_period = (struct oci_number){ true, period };
}

/* The setting counts guests alone, and the cgroup has Picket's own processes too. */
static void lower_pids(struct oci_resources *resources, struct sandbox_extras *extras,
		       uint64_t pids)
{
	if (pids && pids != LIMIT_LIFTED &&
	    lower(&resources->pids_limit, pids + SANDBOX_OWN_PIDS_MAX))
		extras->guest_pids = pids;
}

static bool wants_memory_default(const struct creation *creation)
{
	return creation->settings.defaults.wanted && !creation->settings.memory &&
	       !creation->config.resources.memory_limit.value &&
	       !creation->config.resources.memory_swap.value;
}

static bool wants_pids_default(const struct creation *creation)
{
	return creation->settings.defaults.wanted && !creation->settings.pids &&
	       !creation->config.resources.pids_limit.value;
}

/* Each is tried alone, since a user may have been given only one of the controllers. */
static void defaults_impose(const struct cgroup *cgroup, struct creation *creation)
{
	struct oci_resources *resources = &creation->config.resources;
	struct sandbox_extras *extras = &creation->create.extras;
	struct oci_resources memory = { 0 }, pids = { 0 };

	lower_memory(&memory, memory_default());
	lower(&pids.pids_limit, PIDS_DEFAULT + SANDBOX_OWN_PIDS_MAX);
	creation->settings.defaults.memory =
		wants_memory_default(creation) &&
		cgroup_update(cgroup, &memory, &(struct error){ 0 }) == 0;
	creation->settings.defaults.pids = wants_pids_default(creation) &&
					   cgroup_update(cgroup, &pids, &(struct error){ 0 }) == 0;
	if (creation->settings.defaults.memory)
		lower_memory(resources, memory.memory_limit.value);
	if (creation->settings.defaults.pids)
		lower_pids(resources, extras, PIDS_DEFAULT);
}

static int cgroup_make(struct oci_state *state, const struct cgroup_request *wanted,
		       struct error *error)
{
	return cgroup_plan(&state->cgroup, wanted, error) ?: oci_state_save(state, error)
		?: cgroup_create(&state->cgroup, wanted, error);
}

/* For a sandbox that needs a cgroup only for the defaults, and does without if there is none. */
static int cgroup_try(struct oci_state *state, const struct creation *creation,
		      struct cgroup_request *wanted, struct error *error)
{
	bool has_use = wants_memory_default(creation) || wants_pids_default(creation);

	/* A sandbox that lives for one command is not asked for statistics, and must start fast. */
	wanted->bare = creation->create.io.foreground;
	if (has_use && cgroup_is_on_offer() &&
	    cgroup_make(state, wanted, &(struct error){ 0 }) == 0)
		return 0;
	cgroup_destroy(&state->cgroup, &(struct error){ 0 });
	cgroup_fini(&state->cgroup);
	return oci_state_save(state, error);
}

int limits_impose(struct oci_state *state, struct creation *creation, struct error *error)
{
	struct oci_config *config = &creation->config;
	struct cgroup_request wanted = {
		.id = state->id,
		.path = config->cgroups_path,
		.resources = &config->resources,
		.unique = !config->bundle,
		.systemd = creation->create.systemd_cgroup,
	};

	lower_memory(&config->resources, creation->settings.memory);
	lower_cpus(&config->resources, creation->settings.cpus);
	lower_pids(&config->resources, &creation->create.extras, creation->settings.pids);

	int status = config->bundle || oci_resources_any(&config->resources)
			     ? cgroup_make(state, &wanted, error)
			     : cgroup_try(state, creation, &wanted, error);

	if (status == 0 && state->cgroup.folders.count)
		defaults_impose(&state->cgroup, creation);
	return status;
}
