#include "policy/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/sysinfo.h>

#define CPUS_MAX 65536

/* Below this, Picket's own processes would leave no room for a command. */
#define MEMORY_MIN (6 * MIB)

uint64_t memory_default(void)
{
	struct sysinfo host = { 0 };

	sysinfo(&host);
	return align_down((uint64_t)host.totalram * host.mem_unit / 4 * 3, PAGE_SIZE);
}

/* -1 is runc's spelling. */
static bool take_max(const char *text, void *field)
{
	if (strcasecmp(text, "max") != 0 && strcmp(text, "-1") != 0)
		return false;
	*(uint64_t *)field = LIMIT_LIFTED;
	return true;
}

static int memory_parse(UNUSED const struct option_spec *spec, const char *text, void *field,
			struct error *error)
{
	const uint64_t *bytes = field;
	int status = take_max(text, field) ? 0 : size_parse(text, field, error);

	if (status == 0 && *bytes && *bytes < MEMORY_MIN)
		return error_set(error, -EINVAL,
				 "%" PRIu64 " bytes is too little; the least is %zuM", *bytes,
				 MEMORY_MIN / MIB);
	return status;
}

static int cpus_parse(UNUSED const struct option_spec *spec, const char *text, void *field,
		      struct error *error)
{
	char *end;
	double cpus = strtod(text, &end);

	if (take_max(text, field))
		return 0;
	if (*end || !(cpus >= (double)CPUS_MIN / CPUS_SCALE && cpus <= CPUS_MAX))
		return error_set(error, -EINVAL, "\"%s\" is not a number of CPUs, such as 2 or 0.5",
				 text);
	*(uint64_t *)field = ((uint64_t)(2 * cpus * CPUS_SCALE) + 1) / 2;
	return 0;
}

static int pids_parse(UNUSED const struct option_spec *spec, const char *text, void *field,
		      struct error *error)
{
	if (take_max(text, field))
		return 0;

	int status = count_parse(text, field, error);

	if (status == 0 && *(uint64_t *)field > PIDS_MAX)
		return error_set(error, -ERANGE, "%s is too large; max lifts the limit", text);
	return status;
}

const struct option_type option_memory = { memory_parse, NULL };
const struct option_type option_cpus = { cpus_parse, NULL };
const struct option_type option_pids = { pids_parse, NULL };
