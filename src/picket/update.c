#include <stdlib.h>
#include <string.h>

#include "picket/verb.h"
#include "policy/rule.h"
#include "policy/ruleset.h"

struct update {
	char *file;
	struct oci_resources resources;
	struct amend_request amendment;
};

#define FIELD(name) offsetof(struct update, resources.name)

static int limit_store(const struct option_spec *spec, const char *text, void *field,
		       struct error *error)
{
	struct oci_number *limit = field;
	uint64_t value = UINT64_MAX;
	int status = 0;

	if (strcmp(text, "-1") != 0)
		status = strcmp(spec->argument, "SIZE") == 0 ? size_parse(text, &value, error)
							     : count_parse(text, &value, error);
	limit->value = value > INT64_MAX ? -1 : (int64_t)value;
	limit->set = value != 0 || spec->offset == FIELD(cpu_idle);
	return status;
}

static const struct option_type option_limit = { limit_store, NULL };

static int timeout_store(UNUSED const struct option_spec *spec, const char *text, void *field,
			 struct error *error)
{
	struct amend_request *amendment = field;

	amendment->sets_timeout = true;
	return duration_parse(text, &amendment->timeout, error);
}

static const struct option_type option_timeout = { timeout_store, NULL };

static int rules_store(UNUSED const struct option_spec *spec, const char *text, void *field,
		       struct error *error)
{
	return ruleset_expand(text, false, field, error);
}

/* Denials go, encoded, into the same two lists as other rules. */
static int denials_store(UNUSED const struct option_spec *spec, const char *text, void *field,
			 struct error *error)
{
	struct strv denials = { 0 };
	int result = ruleset_expand(text, true, &denials, error)
			     ?: rules_encode(&(struct strv){ 0 }, &denials, field);

	strv_fini(&denials);
	return result;
}

static void rules_release(void *field)
{
	strv_fini(field);
}

static const struct option_type option_rules = { rules_store, rules_release };
static const struct option_type option_denials = { denials_store, NULL };

static const struct option_spec options[] = {
	{ "allow", 0, &option_rules, offsetof(struct update, amendment.allow), "RULE",
	  "permit this egress too" },
	{ "revoke", 0, &option_rules, offsetof(struct update, amendment.revoke), "RULE",
	  "take a rule back, and cut its connections" },
	{ "deny", 0, &option_denials, offsetof(struct update, amendment.allow), "RULE",
	  "refuse this egress, and cut its connections" },
	{ "undeny", 0, &option_denials, offsetof(struct update, amendment.revoke), "RULE",
	  "take a --deny back" },
	{ "secret", 0, &option_list, offsetof(struct update, amendment.secrets),
	  "NAME=FILE@HOST[:PORT]", "add a secret, or replace one" },
	{ "timeout", 0, &option_timeout, offsetof(struct update, amendment), "DURATION",
	  "the time left, from now; 0 for no limit" },
	{ "resources", 'r', &option_string, offsetof(struct update, file), "FILE",
	  "linux.resources as JSON; - is standard input" },
	{ "memory", 0, &option_limit, FIELD(memory_limit), "SIZE", "the memory limit" },
	{ "memory-reservation", 0, &option_limit, FIELD(memory_reservation), "SIZE",
	  "the soft limit" },
	{ "memory-swap", 0, &option_limit, FIELD(memory_swap), "SIZE", "memory and swap together" },
	{ "cpu-quota", 0, &option_limit, FIELD(cpu_quota), "MICROSECONDS",
	  "CPU time in each period" },
	{ "cpu-period", 0, &option_limit, FIELD(cpu_period), "MICROSECONDS", "that period" },
	{ "cpu-burst", 0, &option_limit, FIELD(cpu_burst), "MICROSECONDS",
	  "time that may be saved up" },
	{ "cpu-share", 0, &option_limit, FIELD(cpu_shares), "N", "its weight beside others" },
	{ "cpu-idle", 0, &option_limit, FIELD(cpu_idle), "0|1", "run only when others do not" },
	{ "cpu-rt-runtime", 0, &option_limit, FIELD(realtime_runtime), "MICROSECONDS", NULL },
	{ "cpu-rt-period", 0, &option_limit, FIELD(realtime_period), "MICROSECONDS", NULL },
	{ "cpuset-cpus", 0, &option_string, FIELD(cpus), "LIST", "the CPUs to use" },
	{ "cpuset-mems", 0, &option_string, FIELD(mems), "LIST", "the memory nodes to use" },
	{ "pids-limit", 0, &option_limit, FIELD(pids_limit), "N", "the most threads" },
	{ "blkio-weight", 0, &option_limit, FIELD(io_weight), "N", "its weight on disks" },
	{ "l3-cache-schema", 0, &option_unsupported, 0, "SCHEMA", NULL },
	{ "mem-bw-schema", 0, &option_unsupported, 0, "SCHEMA", NULL },
	/* Linux has dropped these limits, and runc ignores them too. */
	{ "kernel-memory", 0, &option_ignored, 0, "SIZE", NULL },
	{ "kernel-memory-tcp", 0, &option_ignored, 0, "SIZE", NULL },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "update [OPTIONS] ID",
	.about =
		"Changes the egress rules, secrets, deadline or limits of a container: all that is named, or\n"
		"nothing. -1 lifts a limit.\n\n"
		"  picket update --allow pypi.org --timeout 10m job1\n"
		"  picket update --revoke pypi.org job1\n"
		"  picket update --memory 512M --pids-limit 200 job1",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

static int update_run(struct update *update, const struct sandbox_host *host, const char *id,
		      struct error *error)
{
	struct amend_request *amendment = &update->amendment;
	const char *file = update->file;
	int status = 0;

	if (file) {
		oci_resources_fini(&update->resources);
		status = oci_resources_load(&update->resources,
					    strcmp(file, "-") ? file : "/dev/stdin", error);
	}
	if (!amendment->allow.count && !amendment->revoke.count && !amendment->secrets.count &&
	    !amendment->sets_timeout)
		return status ?: sandbox_update(host, id, &update->resources, error);
	amendment->id = id;
	amendment->trust_store = getenv("SSL_CERT_FILE");
	amendment->resources = oci_resources_any(&update->resources) ? &update->resources : NULL;
	return status ?: sandbox_amend(host, amendment, error);
}

int verb_update(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct update update = { 0 };
	int status = verb_parse_for(globals, &syntax, &update, argc, argv, error);

	if (status > 0)
		status = update_run(&update, &globals->host, argv[status], error);
	options_release(options, &update);
	oci_resources_fini(&update.resources);
	return status;
}
